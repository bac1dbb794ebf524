"""The results folder: its files, its record, and what lets a run resume."""
