"""From scores to a table of contacts: find, select, measure and write, or match to the truth."""
