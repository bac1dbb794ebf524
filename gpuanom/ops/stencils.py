"""Stencils on planes that mark missing pixels with NaN.

A result covers only the pixels that have all their inputs, and is NaN wherever one is missing. So
masks and borders need no weights, and no data is invented for them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..arrays import Array, clip, cut, namespace
from ..backend import Backend, hot_loop
from ..stencil import Order, Stencil
from ..window import Shape, Window
from .windows import box_sums


def inner(plane: Array, margin: Shape, lag: Shape = (0, 0)) -> Array:
    """`plane` less a margin on every side, seen from `lag` away."""
    top, left = margin[0] + lag[0], margin[1] + lag[1]
    rows, cols = plane.shape[0] - 2 * margin[0], plane.shape[1] - 2 * margin[1]
    return plane[top : top + rows, left : left + cols]


def pairs(plane: Array, order: Order) -> Iterator[tuple[Array, Array]]:
    """For each lag, the neighbours before and after the pixels that have them all."""
    for down, across in order.lags:
        yield inner(plane, order.reach, (-down, -across)), inner(plane, order.reach, (down, across))


def _examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    yield upload(rng.random((13, 75))), Stencil(Order(2, 1), rng.random(7), 0.5, 2)


def _whitening_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    residual = np.random.default_rng(0).standard_normal((13, 75))
    residual[5, 40] = np.nan
    yield upload(residual), Stencil(Order(1, 1), [0.2, -0.1, 0.1, 0.05], 0, 0.3), 0.25, 0.0


@hot_loop("stencils", _examples)
def stencil_sums(plane: Array, stencil: Stencil, square: bool = False) -> Array:
    """The stencil's value at each pixel, or the square of that."""
    total = stencil.centre * inner(plane, stencil.order.reach)
    total += stencil.offset
    weights = stencil.weights.tolist()
    for weight, (before, after) in zip(weights, pairs(plane, stencil.order), strict=True):
        pair = before + after
        pair *= weight
        total += pair
    return total * total if square else total


@hot_loop("stencils", _whitening_examples)
def whitened(residual: Array, variance: Stencil, floor: float, gap: float) -> Array:
    """``residual / sqrt(max(variance(residual^2), floor))``, or `gap` where that is not finite."""
    xp = namespace(residual)
    deviation = xp.sqrt(clip(stencil_sums.definition(residual * residual, variance), floor, None))
    ratio = inner(residual, variance.order.reach) / deviation
    return xp.where(xp.isfinite(ratio), ratio, gap)


def with_gaps(values: Array, valid: Array, window: Window, backend: Backend) -> Array:
    """A window of `values`, with NaN where they are not valid and where it reaches outside."""
    if not backend.can_skip(~valid):
        values = namespace(values).where(valid, values, math.nan)
    return cut(values, window, math.nan)


def without_flats(plane: Array, side: int, backend: Backend) -> Array:
    """`plane` less a margin of ``side - 1``, with NaN in every square of `side` equal pixels.

    Fill and saturation have no variance, and would drive a fitted model's to zero.
    """
    xp, margin = namespace(plane), (side - 1, side - 1)
    # A flat square holds a corner on the first of these lattices, and four neighbouring points of
    # the second, so most tiles end here.
    lattices = (plane, side - 1), (plane[:: side // 2, :: side // 2], 1)
    if not backend.on_gpu and not all(xp.any(_flat_corners(*each)) for each in lattices):
        return inner(plane, margin)
    corners = xp.astype(_flat_corners(plane), plane.dtype)
    starts = xp.astype(box_sums(backend, corners, margin) == (side - 1) ** 2, plane.dtype)
    covered = box_sums(backend, starts, (side, side)) > 0
    core = Window.whole(plane.shape).grown((1 - side, 1 - side))
    return xp.where(cut(covered, core), math.nan, cut(plane, core))


def _flat_corners(plane: Array, step: int = 1) -> Array:
    """Where a pixel equals the three to its right and below, but for resampling's rounding."""
    xp, here, next_ = namespace(plane), slice(None, -1, step), slice(1, None, step)
    first = plane[here, here]
    slack = xp.abs(first) * (8 * float(xp.finfo(plane.dtype).eps))
    others = plane[next_, here], plane[here, next_], plane[next_, next_]
    below, right, both = (xp.abs(first - other) <= slack for other in others)
    return below & right & both
