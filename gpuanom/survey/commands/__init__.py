"""The commands that work on files, as Python functions."""
