"""The settings that both forms of the search for shadows share."""

SIDE = 7  # a darker or brighter spot that is narrower than this is an object, not lighting
REACH = 4 * (SIDE // 2)

DARK = 0.2  # of the brightness of lit ground; below it the gain is full
DIM = 0.27  # and above this there is none
MAX_GAIN = 12.0
BRIGHT_RATIO = 2.0  # of a lit object's brightness to that of the dark ground around it
