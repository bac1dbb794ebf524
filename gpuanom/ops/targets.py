"""Idealised objects on a seabed, and putting chips into an image."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, beside, namespace
from ..core.window import Window

TARGET_REACH = 20  # from the middle of a drawn object's chip to its edge

_SHADOW_START = 3
_HIGHLIGHT_DEPTH = 1.3


def drawn_echo(breadth: float, length: float, heading: float) -> tuple[np.ndarray, np.ndarray]:
    """A highlight and its shadow, each from 0 to 1, in chips centred on the two together.

    The shadow is `length` pixels long, and falls `heading` degrees clockwise from the right.
    """
    rows, cols = np.ogrid[-TARGET_REACH : TARGET_REACH + 1, -TARGET_REACH : TARGET_REACH + 1]
    place = (cols + 1j * rows) * np.exp(-1j * np.radians(heading))
    outward, aside = place.real + length / 2, place.imag
    highlight = np.exp(-((aside / breadth) ** 2 + (outward / _HIGHLIGHT_DEPTH) ** 2) / 2)
    depth = length / 2 - np.abs(outward - _SHADOW_START - length / 2)
    return highlight, np.exp(-((aside / (1.4 * breadth)) ** 4)) * (depth + 0.5).clip(0, 1)


def chip_window(shape: tuple[int, ...], row: int, col: int) -> Window:
    """Where a chip lies when the detectors' score for it is at (row, col)."""
    return Window(row - shape[0] // 2, col - shape[1] // 2, shape[0], shape[1])


def drawn_outline(breadth: float, length: float, heading: float) -> np.ndarray:
    """The corners of `drawn_echo`'s highlight and shadow, as rows and columns from its centre."""
    near, far = -length / 2 - 2 * _HIGHLIGHT_DEPTH, length / 2 + _SHADOW_START
    corners = np.array([near, near, far, far]) + 1.5j * breadth * np.array([-1, 1, 1, -1])
    corners *= np.exp(1j * np.radians(heading))
    return np.column_stack([corners.imag, corners.real])


def _examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng, places = np.random.default_rng(0), np.array([(0, 3), (5, 30), (7, 60)], np.int64)
    yield upload(rng.random((11, 70))), rng.random((3, 6, 37)), places, False, False


@hot_loop("targets", _examples)
def implanted(
    image: Array, chips: np.ndarray, places: np.ndarray, multiply: bool, in_place: bool
) -> Array:
    """`image` plus, or times, chips that lie as `chip_window` says, and may hang over its edge.

    `places` is ``(n, 2)`` int64, and `chips` is ``(1 or n, rows, cols)``. Both are on the host.
    """
    image = image if in_place else namespace(image).asarray(image, copy=True)
    patterns, (count, rows, cols) = beside(image, chips), chips.shape
    combine: Callable[[Array, Array], Array] = operator.imul if multiply else operator.iadd
    for index, (row, col) in enumerate(places.tolist()):
        top, left, chip = row - rows // 2, col - cols // 2, patterns[index % count, ...]
        if 0 <= top <= image.shape[0] - rows and 0 <= left <= image.shape[1] - cols:
            combine(image[top : top + rows, left : left + cols], chip)  # a view on every backend
            continue
        placed = Window(top, left, rows, cols)
        if (inside := placed.clipped(Window.whole(image.shape))).size:
            combine(image[inside.slices], chip[inside.within(placed).slices])
    return image
