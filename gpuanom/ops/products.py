"""The sums of products that the AR and ARCH estimators are solved from.

They run over the pixels that have all their neighbours and no NaN among them. They come back on the
host in float64, and the sums of two tiles add up to those of both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..arrays import Array, clip, namespace, to_host
from ..backend import hot_loop
from ..stencil import LARGEST_PULL, LARGEST_RATIO, Order
from .stencils import inner, pairs

_PIXELS_AT_ONCE = {True: 1 << 14, False: 1 << 19}  # in a CPU's cache, and on a device


def _example_planes(upload: Callable[[np.ndarray], Array]) -> tuple[Array, Array, Array]:
    values, variance, bounded = np.random.default_rng(0).uniform(0.5, 1.5, (3, 12, 140))
    values[5, 60] = bounded[4:7, 59:62] = np.nan
    return upload(values), upload(variance[1:-1, 1:-1]), upload(bounded)


def _regression_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    values, variance, _ = _example_planes(upload)
    yield values, None, Order(2, 1), False
    yield values, variance, Order(1, 1), True


def _moment_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    yield *_example_planes(upload), Order(1, 1)


@hot_loop("products", _regression_examples)
def regression_sums(
    values: Array, variance: Array | None, order: Order, half_planes: bool
) -> np.ndarray:
    """Products of ``(1, f, S_k f - 2 f) / variance``; or one such matrix for each half-plane.

    Differences from the centre keep the digits that smooth data would lose. `variance` has no
    margin.
    """
    xp, total = namespace(values), []
    for rows, outer_rows in _strips(values, order):
        part = values[outer_rows, :]
        centre = inner(part, order.reach)
        steps = [(before - centre, after - centre) for before, after in pairs(part, order)]
        both = [before + after for before, after in steps]
        usable = xp.isfinite(sum(both, centre))
        if variance is not None:
            usable &= xp.isfinite(variance[rows, :])
        sides = [[step[side] for step in steps] for side in (0, 1)] if half_planes else [both]
        stacks = [xp.stack([xp.ones_like(centre), centre, *side]) for side in sides]
        if variance is not None:
            stacks = [stack / variance[rows, :] for stack in stacks]
        total.append(xp.stack([_products(stack, usable, stack.shape[0]) for stack in stacks]))
    return _added(total)


@hot_loop("products", _moment_examples)
def moment_sums(squares: Array, variance: Array, bounded: Array, order: Order) -> np.ndarray:
    """Products of ``(1, u, v)`` with ``(1, u, v, min(e, 16), [e < 16] e z, u (1 - u/2) z)``.

    y is `squares`, s is `variance`, which has no margin, and u is `bounded`. Then ``e = y / s``,
    ``v = S_k u`` and ``z = (1 / s, min(S_k y / s, 256))``.
    """
    xp, total = namespace(squares), []
    for rows, outer_rows in _strips(squares, order):
        y, u, precision = squares[outer_rows, :], bounded[outer_rows, :], 1 / variance[rows, :]
        ratio, own = inner(y, order.reach) * precision, inner(u, order.reach)
        near = [before + after for before, after in pairs(u, order)]
        pulls = [clip((a + b) * precision, None, LARGEST_PULL) for a, b in pairs(y, order)]
        small = ratio < LARGEST_RATIO
        slopes = xp.where(small, ratio, 0.0), own * (1 - 0.5 * own)
        features = [xp.ones_like(own), own, *near, xp.where(small, ratio, LARGEST_RATIO)]
        for slope in slopes:
            features += [slope * pull for pull in (precision, *pulls)]
        usable = xp.isfinite(sum(near, slopes[1]))
        total.append(_products(xp.stack(features), usable, len(near) + 2)[None, ...])
    return _added(total)


def _strips(plane: Array, order: Order) -> Iterator[tuple[slice, slice]]:
    """Rows of the result, and the rows of `plane` that they need."""
    rows = plane.shape[0] - 2 * order.down
    step = max(_PIXELS_AT_ONCE[isinstance(plane, np.ndarray)] // plane.shape[1], 1)
    for top in range(0, rows, step):
        bottom = min(top + step, rows)
        yield slice(top, bottom), slice(top, bottom + 2 * order.down)


def _products(features: Array, usable: Array, leading: int) -> Array:
    xp = namespace(features)
    if not (xp is np and usable.all()):
        features = xp.where(usable, features, 0.0)
    flat = xp.reshape(features, (features.shape[0], -1))
    return flat[:leading, :] @ flat.T


def _added(parts: list[Array]) -> np.ndarray:
    return np.asarray(to_host(namespace(parts[0]).stack(parts)).sum(axis=0, dtype=np.float64))
