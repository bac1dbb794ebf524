"""The sums of products that the AR and ARCH estimators are solved from.

They run over the pixels that have all their neighbours and no NaN among them. They come back on the
host in float64, and the sums of two tiles add up to those of both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, clip, namespace, to_host
from ..core.sizes import sizes_for
from ..core.stencil import LARGEST_PULL, LARGEST_RATIO, RATIO, Order, Stencil
from .stencils import inner, pairs, stencil_sums


def _example() -> tuple[np.ndarray, Stencil]:
    values = np.random.default_rng(0).uniform(0.5, 1.5, (14, 140))
    values[5, 60] = np.nan
    return values, Stencil(Order(1, 1), [0.2, 0.1, 0.0, 0.05], 0, 0.3)


def _regression_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    values, variance = _example()
    yield upload(values), Order(2, 1), False
    yield upload(values), Order(1, 1), True, variance, 0.9


def _moment_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    values, variance = _example()
    yield upload(values), upload(stencil_sums.definition(values, variance, RATIO)), variance


@hot_loop("products", _regression_examples)
def regression_sums(
    values: Array,
    order: Order,
    half_planes: bool,
    variance: Stencil | None = None,
    floor: float = 0,
) -> np.ndarray:
    """Products of ``(1, f, S_k f - 2 f) / s``; or one such matrix for each half-plane.

    Differences from the centre keep the digits that smooth data would lose. s is one, or else
    ``max(variance(f), floor)``, for a stencil of the same order.
    """
    xp, total = namespace(values), []
    for rows in _strips(values, order):
        part = values[rows, :]
        centre = inner(part, order.reach)
        steps = [(before - centre, after - centre) for before, after in pairs(part, order)]
        both = [before + after for before, after in steps]
        usable = xp.isfinite(sum(both, centre))
        sides = [[step[side] for step in steps] for side in (0, 1)] if half_planes else [both]
        stacks = [xp.stack([xp.ones_like(centre), centre, *side]) for side in sides]
        if variance is not None:
            weight = 1 / clip(stencil_sums.definition(part, variance), floor, None)
            stacks = [stack * weight for stack in stacks]
        total.append(xp.stack([flat @ flat.T for flat in (_lines(x, usable) for x in stacks)]))
    return _added(total)


@hot_loop("products", _moment_examples)
def moment_sums(squares: Array, bounded: Array, variance: Stencil) -> np.ndarray:
    """Products of ``(1, v)`` with ``(1, u, u (1 - u/2) z)``, and a last row of plain sums.

    That row has ``(u^2, min(e, 16), [e < 16] e z)``. y is `squares`, and u is `bounded`, which has
    one margin to its two. Then ``s = variance(y)``, ``e = y / s``, ``v = S_k u`` and
    ``z = (1 / s, min(S_k y / s, 256))``.
    """
    xp, order, total = namespace(squares), variance.order, []
    for rows in _strips(bounded, order):
        y, u = inner(squares, order.reach)[rows, :], bounded[rows, :]
        precision = 1 / stencil_sums.definition(y, variance)
        ratio, own = inner(y, order.reach) * precision, inner(u, order.reach)
        near = [before + after for before, after in pairs(u, order)]
        pulls = [clip((a + b) * precision, None, LARGEST_PULL) for a, b in pairs(y, order)]
        small = ratio < LARGEST_RATIO
        slopes = own * (1 - 0.5 * own), xp.where(small, ratio, 0.0)
        own_z, ratio_z = ([slope * z for z in (precision, *pulls)] for slope in slopes)
        one, usable = xp.ones_like(own), xp.isfinite(sum(near, slopes[0] + precision))
        plain = [own * own, xp.where(small, ratio, LARGEST_RATIO), *ratio_z]
        left, right, last = (
            _lines(xp.stack(each), usable) for each in ([one, *near], [one, own, *own_z], plain)
        )
        total.append(xp.concat([left @ right.T, left[:1, :] @ last.T]))
    return _added(total)


def _strips(plane: Array, order: Order) -> Iterator[slice]:
    """Rows of `plane`, which overlap by their margins."""
    rows = plane.shape[0] - 2 * order.down
    step = max(sizes_for(plane).product_pixels // plane.shape[1], 1)
    return (slice(top, min(top + step, rows) + 2 * order.down) for top in range(0, rows, step))


def _lines(features: Array, usable: Array) -> Array:
    """Each feature as a row, with zeros for the pixels that are not usable."""
    xp = namespace(features)
    if not (xp is np and usable.all()):
        features = xp.where(usable, features, 0.0)
    return xp.reshape(features, (features.shape[0], -1))


def _added(parts: list[Array]) -> np.ndarray:
    return np.asarray(to_host(namespace(parts[0]).stack(parts)).sum(axis=0, dtype=np.float64))
