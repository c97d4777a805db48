"""subtick."""
