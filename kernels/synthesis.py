"""Many iterations of eq. 8 in one pass through memory: the bodies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..core.stencil import FIRST_LAG, OFFSET, Order
from .lanes import Lanes, Plane, body, broadcast, constant, sqrt

ZERO, C0, GIVEN = range(3)
USUAL_TABLE = FIRST_LAG + 4  # the length of the table of order (1, 1)


class Sweep(NamedTuple):
    iterations: int
    start: int  # the variance that it starts from
    finishes: int  # whether it ends with the field, and not its variance


def sweeps(count: int, most: int, resumes: bool, finishes: bool) -> Iterator[Sweep]:
    """`count` iterations, shared evenly among the fewest passes of at most `most`."""
    start = GIVEN if resumes else ZERO
    if start == ZERO and count > 1:  # the first iterate's variance is c0, and needs no work
        start = C0
        count -= 1
    for passes_left in range(-(-count // most), 0, -1):
        now = count // passes_left
        yield Sweep(now, start, int(finishes and passes_left == 1))
        count -= now
        start = GIVEN


def most_iterations(order: Order, halo: int) -> int:
    return halo // max(*order, 1)


@body
def first_variance(table: Plane, sweep: Sweep) -> Lanes:
    """The variance at every pixel before a sweep, unless that is `GIVEN`."""
    return broadcast(table, 0, OFFSET) if sweep.start == C0 else constant(table, 0)


@body
def pixel_from(variance: Lanes, noise: Lanes) -> Lanes:
    return sqrt(variance) * noise


@body
def nan_unless_finite(pixel: Lanes) -> Lanes:
    """Zero if the pixel's square is finite. A sum of these checks a field as it is written."""
    return (pixel - pixel) * (pixel * pixel)
