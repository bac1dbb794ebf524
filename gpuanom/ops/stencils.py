"""Stencils on planes that mark missing pixels with NaN.

A result covers only the pixels that have all their inputs, and is NaN wherever one is missing. So
masks and borders need no weights, and no data is invented for them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, clip, namespace
from ..core.stencil import RATIO, SQUARE, SUM, Order, Stencil
from ..core.window import Shape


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
    layer = np.random.default_rng(0).standard_normal((15, 75))
    layer[5, 40] = np.nan
    variance = Stencil(Order(1, 1), [0.2, -0.1, 0.1, 0.05], 0, 0.3)
    yield upload(layer), Stencil(Order(1, 0), [-0.2], 1, 0.1), variance, 0.25, 0.0


@hot_loop("stencils", _examples)
def stencil_sums(plane: Array, stencil: Stencil, form: int = SUM) -> Array:
    """The stencil's value at each pixel, the square of that, or the pixel over it."""
    total = stencil.centre * inner(plane, stencil.order.reach)
    total += stencil.offset
    weights = stencil.weights.tolist()
    for weight, (before, after) in zip(weights, pairs(plane, stencil.order), strict=True):
        pair = before + after
        pair *= weight
        total += pair
    if form == RATIO:
        return inner(plane, stencil.order.reach) / total
    return total * total if form == SQUARE else total


@hot_loop("stencils", _whitening_examples)
def whitened(layer: Array, residual: Stencil, variance: Stencil, floor: float, gap: float) -> Array:
    """``x / sqrt(max(variance(x^2), floor))`` for ``x = residual(layer)``; `gap` if not finite."""
    xp, x = namespace(layer), stencil_sums.definition(layer, residual)
    deviation = xp.sqrt(clip(stencil_sums.definition(x * x, variance), floor, None))
    ratio = inner(x, variance.order.reach) / deviation
    return xp.where(xp.isfinite(ratio), ratio, gap)
