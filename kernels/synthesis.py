"""Counter-based noise, and many iterations of eq. 8 in one pass through memory: the bodies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..stencil import Order
from .lanes import Lanes, Plane, body, constant, load_inside, sqrt, store_inside


class NoiseJob(NamedTuple):
    top: int
    left: int
    row_key: int
    col_key: int


class Sweep(NamedTuple):
    iterations: int
    resumes: int  # whether it starts from a variance, and not from zero
    finishes: int  # whether it ends with the field, and not its variance


def sweeps(count: int, most: int, resumes: bool, finishes: bool) -> Iterator[Sweep]:
    """`count` iterations, shared evenly among the fewest passes of at most `most`."""
    for passes_left in range(-(-count // most), 0, -1):
        now = count // passes_left
        yield Sweep(now, int(resumes), int(finishes and passes_left == 1))
        count, resumes = count - now, True


def most_iterations(order: Order, halo: int) -> int:
    return halo // max(*order, 1)


@body
def _mixed(number: int | np.uint32) -> np.uint32:
    # Numba widens every integer result, so each is narrowed again.
    bits = np.uint32(number)
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(bits ^ (bits >> np.uint32(16)))


@body
def uniform_to(out: Plane, job: NoiseJob, row: int, col: int) -> None:
    """One pixel, and not a vector of them: lanes hold no integers."""
    bits = _mixed(_mixed(job.top + row + job.row_key) + _mixed(job.left + col + job.col_key))
    odd = np.int32((bits >> np.uint32(8)) | np.uint32(1))
    out[np.uint64(row), np.uint64(col)] = np.float32(odd) * np.float32(2.0**-24)


@body
def squared_noise(noise: Plane, row: int, col: int) -> Lanes:
    value = load_inside(noise, row, col)
    return value * value


@body
def first_square(squared: Lanes, variance: Plane, sweep: Sweep, row: int, col: int) -> Lanes:
    """The squared field that a pass starts from."""
    return squared * load_inside(variance, row, col) if sweep.resumes else constant(variance, 0)


@body
def write_result(
    out: Plane, noise: Plane, sweep: Sweep, row: int, col: int, variance: Lanes
) -> None:
    result = sqrt(variance) * load_inside(noise, row, col) if sweep.finishes else variance
    store_inside(out, row, col, result)
