"""Putting chips into an image: the body."""

from __future__ import annotations

from typing import NamedTuple

from ..core.arrays import Array
from .lanes import Plane, body, load_inside, store_inside


class Box(NamedTuple):
    """Where a chip's corner lies in the image, and the part of the image that it covers."""

    top: int
    left: int
    first_row: int
    first_col: int
    bottom: int
    right: int


@body
def placed(image: Plane, chips: Array, places: Array, index: int) -> Box:
    rows, cols = chips.shape[1], chips.shape[2]
    top, left = places[index, 0] - rows // 2, places[index, 1] - cols // 2
    bottom, right = min(top + rows, image.shape[0]), min(left + cols, image.shape[1])
    return Box(top, left, max(top, 0), max(left, 0), bottom, right)


@body
def implant_at(
    image: Plane, chips: Array, index: int, box: Box, multiply: bool, row: int, col: int
) -> None:
    covered, chip = image[:, : box.right], chips[min(index, len(chips) - 1)]
    old, new = load_inside(covered, row, col), load_inside(chip, row - box.top, col - box.left)
    store_inside(covered, row, col, old * new if multiply else old + new)
