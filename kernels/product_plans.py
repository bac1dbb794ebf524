"""Planning the sums of products: which line holds each feature, and which blocks are summed."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from ..core.stencil import Order, Stencil, StencilStack
from ..core.tables import Tables
from .products import HALF_PLANES, MOMENTS, SIDE, SYMMETRIC, Job

UNWEIGHTED = StencilStack([Stencil(Order(0, 0), [], 0, 1)])  # a table for a job that reads none


@dataclass(frozen=True)
class Plan:
    job: Job
    order: Order
    blocks: np.ndarray  # each block's first line down and across, and how many it has across
    places: np.ndarray  # where each entry of the estimator's matrices lies among the sums
    block_table: Tables  # `blocks`, for a device
    place_table: Tables


def regression_plan(order: Order, half_planes: bool, weighted: bool) -> Plan:
    return _plan(HALF_PLANES if half_planes else SYMMETRIC, order, weighted)


def moment_plan(order: Order) -> Plan:
    return _plan(MOMENTS, order, True)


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
    job = Job(kind, int(weighted), lags, half, lines)
    table = np.array(blocks, np.int32)
    entries = places[factors[..., 0], factors[..., 1]]
    return Plan(job, order, table, entries, Tables(table), Tables(entries))
