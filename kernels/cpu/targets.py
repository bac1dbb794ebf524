"""Putting chips into an image on the CPU, one after another."""

from __future__ import annotations

from types import NotImplementedType

import numpy as np

from ...core.arrays import Array
from ..lanes import Plane
from ..targets import implant_at, placed
from .target import kernel, with_dense_rows
from .vectors import lane_count


@kernel()
def _implant(image: Plane, chips: Array, places: Array, multiply: bool) -> None:
    for index in range(len(places)):
        box = placed(image, chips, places, index)
        for row in range(box.first_row, box.bottom):
            for col in range(box.first_col, box.right, lane_count(image)):
                implant_at(image, chips, index, box, multiply, row, col)


def implanted(
    image: Array, chips: np.ndarray, places: np.ndarray, multiply: bool, in_place: bool
) -> Array | NotImplementedType:
    if not in_place:
        image = image.copy()
    elif image.strides[1] != image.itemsize or not image.flags.aligned:
        return NotImplemented
    _implant(image, with_dense_rows(chips.astype(image.dtype, copy=False)), places, multiply)
    return image
