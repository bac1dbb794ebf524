"""What a search delivers: lists, the report, the searched area and the merged list."""
