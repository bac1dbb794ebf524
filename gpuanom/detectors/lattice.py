"""Where a large picture is sampled. Every sample uses these places, so few blocks are decoded."""

from __future__ import annotations

import math

from ..core.window import Shape

PATCH = 64  # its side, which divides that of any usual block

_MAX_PATCHES = 256
_FEW_PATCHES = 64
_PIXELS_FOR_ONE_OF_FEW = 1 << 18
_PIXELS_FOR_ONE_OF_MANY = 1 << 20  # so about one block in 16 is decoded, and fewer as images grow


def patch_count(shape: Shape, least: int) -> int:
    pixels = math.prod(shape)
    few = min(pixels // _PIXELS_FOR_ONE_OF_FEW, _FEW_PATCHES)
    return min(max(pixels // _PIXELS_FOR_ONE_OF_MANY, few, least), _MAX_PATCHES)


def patch_spacing(shape: Shape, count: int) -> int:
    """The side of the squares that have a patch each."""
    return math.ceil(max(math.sqrt(math.prod(shape) / count), max(shape) / count))


def middle_start(start: int, length: int) -> int:
    """Where a patch starts near the middle of a span, so as not to straddle two blocks."""
    middle = start + (length - PATCH) // 2
    aligned = middle - middle % PATCH
    return aligned if aligned >= start else middle
