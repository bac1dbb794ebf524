"""Many inputs in one run: their folders, their outcomes, and the workers for small ones."""
