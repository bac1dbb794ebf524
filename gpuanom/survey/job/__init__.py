"""The search of one input: its plan, its tiles and its memory."""
