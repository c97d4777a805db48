"""Scoring controllers: rollouts, replay on logs, statistics and the report."""
