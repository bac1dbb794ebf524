"""Reading a cube in pieces, since a tile with all its bands can take a gigabyte."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..core.arrays import Array
from ..core.window import Shape, Window
from .protocol import Scene

_SHARE = 8  # a piece is at most one part in this many of a tile, if the blocks allow
_FEW_VALUES = 3 << 20  # small scenes are not cut finer, as each piece has a fixed cost
_BYTES_PER_VALUE = 20  # as stored, in float32, masked, and centred


def pieces(window: Window, scene: Scene, tile: Shape, most_values: int) -> Iterator[Window]:
    """Cover `window` with whole blocks of the storage, in strips as wide as memory allows."""
    down, across = min(scene.block[0], tile[0]), min(scene.block[1], tile[1])
    pixels = min(tile[0] * tile[1] // _share(scene), most_values // scene.bands)
    cols = max(pixels // (down * across), 1) * across
    rows = max(pixels // (down * min(cols, window.cols)), 1) * down
    top, left = window.top - window.top % down, window.left - window.left % across
    aligned = Window(top, left, window.bottom - top, window.right - left)
    return (piece.clipped(window) for piece in aligned.split((rows, cols)))


def reading_bytes(scene: Scene) -> int:
    """The memory that one piece takes, for each pixel of a tile."""
    share = 1 if scene.is_tiled else _share(scene)
    return math.ceil(scene.bands * _BYTES_PER_VALUE / share)


def _share(scene: Scene) -> int:
    needed = math.ceil(math.prod(scene.shape) * scene.bands / _FEW_VALUES)
    return _SHARE if scene.is_tiled else min(needed, _SHARE)


def into_memory_order(pixels: Array) -> Callable[[Array], Array]:
    """What swaps rows and columns if `pixels` lies by columns, as MATLAB's do. It undoes itself.

    Pixels in that order can be flattened, or handed to BLAS, with no copy.
    """
    by_columns = isinstance(pixels, np.ndarray) and abs(pixels.strides[1]) < abs(pixels.strides[2])
    return np.matrix_transpose if by_columns else lambda array: array
