"""What an input is: its axes, the meaning of its bands, and how its values are read."""
