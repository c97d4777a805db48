"""The classical observers."""
