"""The frame of every controller: reading → observer → estimate → planner → goal."""
