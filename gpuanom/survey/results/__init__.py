"""A results folder: its record, its publication, and resuming an unfinished one."""
