"""What both forms of the loops over spectra share."""

from __future__ import annotations

from typing import NamedTuple

from .window import Window

# With this many bands, a spectrum that has one value in all of them, zero or less, is fill.
MIN_UNLIT_BANDS = 4

MIN_ROUNDED_BANDS = 64  # with fewer, checking a float32 covariance costs more than it saves

RANK_BITS = 30  # of a place's rank; with a float32 value and a kind of sample, it fills an int64
HALF_RANK = 1 << RANK_BITS // 2  # float32 holds a rank as two digits in this base

# The steps of Roberts' R2 sequence, in 32 bits. Its lowest values are spread evenly over any image.
_ROW_STEP = 3242174889
_COL_STEP = 2447445413


class Places(NamedTuple):
    """Ranks for the pixels of a window, which depend only on where they are in the scene.

    The pixels lie in lines of `length`. The rank of pixel j of line i is the highest `RANK_BITS`
    of ``(first + i line_step + j step) mod 2**32``.
    """

    first: int
    line_step: int
    step: int
    length: int

    @classmethod
    def of(cls, window: Window, by_columns: bool) -> Places:
        first = (window.top * _ROW_STEP + window.left * _COL_STEP) % 2**32
        if by_columns:
            return cls(first, _COL_STEP, _ROW_STEP, window.rows)
        return cls(first, _ROW_STEP, _COL_STEP, window.cols)


class SampleSizes(NamedTuple):
    """How many spectra a sample keeps."""

    spread: int  # from all over the scene
    extremes: int  # of the darkest, and as many of the brightest
