"""Planning the sums of products: which line holds each feature, and which blocks are summed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import TypeAlias

import numpy as np

from ..core.arrays import Array
from ..core.stencil import Order, Stencil
from ..core.tables import Tables
from .products import HALF_PLANES, MOMENTS, SIDE, SYMMETRIC, Job

# A target's launcher takes the plan, the values, the bounded ratios, the variance and its floor.
Launcher: TypeAlias = Callable[["Plan", Array, Array, Stencil, float], Array]

_UNWEIGHTED = Stencil(Order(0, 0), [], 0, 1)


@dataclass(frozen=True)
class Plan:
    job: Job
    order: Order
    blocks: np.ndarray  # each block's first line down and across, and how many it has across
    tables: Tables
    places: np.ndarray  # where each entry of the estimator's matrices lies among the sums


def regression_sums(
    launch: Launcher,
    values: Array,
    order: Order,
    half_planes: bool,
    variance: Stencil | None = None,
    floor: float = 0,
) -> Array:
    plan = _plan(HALF_PLANES if half_planes else SYMMETRIC, order, variance is not None)
    return launch(plan, values, values, variance or _UNWEIGHTED, floor)


def moment_sums(launch: Launcher, squares: Array, bounded: Array, variance: Stencil) -> Array:
    return launch(_plan(MOMENTS, variance.order, True), squares, bounded, variance, 0)


def _factors(kind: int, lags: int, half: int) -> np.ndarray:
    """For each entry of the result, the two lines whose product it sums."""
    if kind == MOMENTS:
        near, own_z = range(2, lags + 2), range(lags + 2, 2 * lags + 3)
        plain = [(1, 1), *((0, line) for line in range(2 * lags + 3, 3 * lags + 5))]
        return np.array([*([(i, j) for j in (0, 1, *own_z)] for i in (0, *near)), plain])
    first = np.moveaxis(np.indices((lags + 2, lags + 2)), 0, -1)
    return np.array([first, first + half] if kind == HALF_PLANES else [first])


@cache
def _plan(kind: int, order: Order, weighted: bool) -> Plan:
    lags = len(order.lags)
    half = lags + 2 + -(lags + 2) % SIDE
    factors = _factors(kind, lags, half)
    needed = defaultdict(list)
    for i, j in np.sort(factors).reshape(-1, 2).tolist():
        needed[i - i % SIDE, j - j % SIDE].append((i % SIDE + 1, j % SIDE + 1))
    lines = max(second for _, second in needed) + SIDE
    blocks, places = [], np.zeros((lines, lines), int)
    for index, ((first, second), corners) in enumerate(needed.items()):
        height, width = np.max(corners, axis=0)
        if height < width and first != second:  # only a narrow block saves work
            first, second, width = second, first, height
        blocks.append((first, second, width))
        for down, across in product(range(SIDE), repeat=2):
            if first != second or down <= across:
                i, j = first + down, second + across
                places[i, j] = places[j, i] = (index * SIDE + down) * SIDE + across
    job, table = Job(kind, int(weighted), lags, half, lines), np.array(blocks, np.int32)
    return Plan(job, order, table, Tables(table), places[factors[..., 0], factors[..., 1]])
