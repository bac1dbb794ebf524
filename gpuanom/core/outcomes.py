"""What became of a pixel, as an index into a tile's counts: searched, or else why not."""

SEARCHED, FILL, WATER_COLUMN, DROPPED_PINGS, BLACK, FLAT, ISOLATED = range(7)
OUTCOMES = ISOLATED + 1

UNEXPLAINED = 0  # in a plane of causes, where none was noted
