"""The bins of a histogram of float32 scores, which are the leading 16 bits of each."""

BINS = 1 << 16
BIN_OF_INFINITY = 0x7F80  # leaving out the sign, only NaN lies beyond it
