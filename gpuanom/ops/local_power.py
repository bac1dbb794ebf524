"""The periodogram's mean over a window, for images that may have missing pixels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import Backend, hot_loop
from ..core.arrays import Array, empty, namespace
from .lsw import Basis, periodogram
from .windows import column_sums, row_sums


def local_power(
    image: Array,
    valid: Array,
    basis: Basis,
    boundary: str,
    window: int,
    backend: Backend,
    is_complete: bool = False,
) -> Array:
    """``(channels, rows, cols)``, and zero where not valid.

    `is_complete` promises that every pixel is valid, which spares a GPU the filling of gaps.
    """
    xp = backend.xp
    weight = xp.astype(valid, image.dtype)[None, ...]
    if is_complete or backend.can_skip(~valid):
        power, counted = periodogram(image, basis, boundary, backend), weight
    else:
        reach, squares = min(basis.support, max(image.shape)), (basis.support - 1).bit_length() + 1
        known = xp.where(valid, image, 0.0)
        planes = backend.run(filled, known, weight[0, ...], reach, squares, basis.levels)
        power = periodogram(planes[0, ...], basis, boundary, backend)
        power *= weight
        counted = planes[1:, ...]  # filled pixels add little power, so only the real ones count
    scales = xp.where(valid, 1 / backend.run(window_sums, counted, weight, window), 0.0)
    return backend.run(window_sums, power, scales, window)


def _window_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    yield *(upload(rng.random((count, 7, 150))) for count in (4, 2)), 4


def _filling_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    weight = 1.0 * (rng.random((9, 150)) < np.arange(150) / 100 - 0.2)
    yield upload(rng.random(weight.shape) * weight), upload(weight), 7, 4, 2


@hot_loop("local_power", _window_examples)
def window_sums(planes: Array, scales: Array, side: int) -> Array:
    """Each plane's sums over squares, times the planes of `scales` in turn."""
    out = empty(planes.shape, planes)
    for index in range(planes.shape[0]):
        sums = _square_sums(planes[index, ...], side)
        out[index, ...] = sums * scales[index % scales.shape[0], ...]
    return out


@hot_loop("local_power", _filling_examples)
def filled(known: Array, weight: Array, reach: int, squares: int, covers: int) -> Array:
    """`known`, with each pixel of no weight as a mean that strongly favours the nearest data.

    The mean is over `squares` of radius 1, 2, 4, ..., but at most `reach`. The planes after the
    first are the shares of data in the smallest `covers` of them, times `weight`.
    """
    xp, out = namespace(known), empty((1 + covers, *known.shape), known)
    totals = counts = 0
    for square in range(squares):
        radius = min(2**square, reach)
        total, count = (_square_sums(plane, 2 * radius + 1) for plane in (known, weight))
        totals += total / float(radius**4)
        counts += count / float(radius**4)
        if square < covers:
            area = _square_sums(xp.ones_like(known), 2 * radius + 1)
            out[1 + square, ...] = weight * count / area
    out[0, ...] = xp.where(weight > 0, known, totals / xp.where(counts > 0, counts, 1.0))
    return out


def _square_sums(plane: Array, side: int) -> Array:
    return row_sums.definition(column_sums.definition(plane, side), side)
