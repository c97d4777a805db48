"""The classical planners."""
