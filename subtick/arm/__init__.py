"""What an SO-101 is: its encoders, its links, its servos and how they move."""
