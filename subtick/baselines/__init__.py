"""Classical planners and observers, and the controller that joins one of each."""
