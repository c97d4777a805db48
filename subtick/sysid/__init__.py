"""System identification: from logs to servo constants, and how well those replay."""
