"""Many iterations of eq. 8 in one pass through memory: the bodies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..core.stencil import OFFSET, Order
from .lanes import Lanes, Plane, body, broadcast, constant, load_inside, sqrt, store_inside

_ZERO, _C0, _GIVEN = range(3)


class Sweep(NamedTuple):
    iterations: int
    start: int  # the variance that it starts from
    finishes: int  # whether it ends with the field, and not its variance


def sweeps(count: int, most: int, resumes: bool, finishes: bool) -> Iterator[Sweep]:
    """`count` iterations, shared evenly among the fewest passes of at most `most`."""
    start = _GIVEN if resumes else _ZERO
    if start == _ZERO and count > 1:  # the first iterate's variance is c0, and needs no work
        start, count = _C0, count - 1
    for passes_left in range(-(-count // most), 0, -1):
        now = count // passes_left
        yield Sweep(now, start, int(finishes and passes_left == 1))
        count, start = count - now, _GIVEN


def most_iterations(order: Order, halo: int) -> int:
    return halo // max(*order, 1)


@body
def squared_noise(noise: Plane, row: int, col: int) -> Lanes:
    value = load_inside(noise, row, col)
    return value * value


@body
def first_variance(variance: Plane, table: Plane, sweep: Sweep, row: int, col: int) -> Lanes:
    if sweep.start == _GIVEN:
        return load_inside(variance, row, col)
    return broadcast(table, 0, OFFSET) if sweep.start == _C0 else constant(table, 0)


@body
def write_result(
    out: Plane, noise: Plane, sweep: Sweep, row: int, col: int, variance: Lanes
) -> None:
    result = sqrt(variance) * load_inside(noise, row, col) if sweep.finishes else variance
    store_inside(out, row, col, result)
