"""The experiments of Hadrien Cornier's series, rerun on our simulated arm."""
