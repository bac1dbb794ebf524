"""The simplest schedule: a thread for each output, whose neighbours share inputs in the cache."""

from __future__ import annotations

from ...core.arrays import Array
from ..lanes import body
from .target import pieces

BLOCK = COLS, ROWS = 32, 8


def blocks_for(out: Array) -> int:
    return pieces(out.shape[-2], ROWS) * pieces(out.shape[-1], COLS)


@body
def pixel_of(out: Array, block: int, x: int, y: int) -> tuple[int, int]:
    """The row and column of a thread, which may lie beyond the last two axes of `out`."""
    across = pieces(out.shape[-1], COLS)
    return block // across * ROWS + y, block % across * COLS + x
