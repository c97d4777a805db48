"""Observers with a torch network inside, and the checkpoints that hold them."""
