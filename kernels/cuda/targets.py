"""Putting chips into an image on a GPU.

A thread owns every 32nd pixel of one row, and takes the chips in order. So chips that overlap need
no atomics, and give the same sum every time.
"""

from __future__ import annotations

from types import NotImplementedType

import numpy as np

from ...core.arrays import Array, beside
from ..lanes import Plane
from ..targets import implant_at, placed
from .pixels import BLOCK, COLS, ROWS
from .target import cuda, kernel, pieces


@kernel(block=BLOCK)
def _implant(image: Plane, chips: Array, places: Array, multiply: bool) -> None:
    row, lane = cuda.blockIdx.x * ROWS + cuda.threadIdx.y, cuda.threadIdx.x
    for index in range(len(places)):
        box = placed(image, chips, places, index)
        if box.first_row <= row < box.bottom:
            for col in range(box.first_col + (lane - box.first_col) % COLS, box.right, COLS):
                implant_at(image, chips, index, box, multiply, row, col)


def implanted(
    image: Array, chips: np.ndarray, places: np.ndarray, multiply: bool, in_place: bool
) -> Array | NotImplementedType:
    image = image if in_place else image.copy(order="C")
    if not image.flags.c_contiguous:
        return NotImplemented
    _implant(pieces(len(image), ROWS), image, beside(image, chips), beside(image, places), multiply)
    return image
