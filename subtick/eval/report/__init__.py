"""The files that `subtick bench --out` writes."""
