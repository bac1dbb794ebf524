"""Files in, deliverables out."""
