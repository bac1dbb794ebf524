"""Correlation by summing the taps, for eight output rows at a time.

Each pixel that is loaded feeds up to five taps of one column of the filter. Eight sums, five taps
and that pixel fit the 16 vector registers of AVX2, and eight sums keep the multipliers busy.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from ..core.arrays import Array
from ..core.tables import FilterBank
from ..core.window import Shape
from .correlation import Job
from .lanes import Lanes, Plane, body, broadcast, constant, load

ROWS_AT_ONCE = 8
_TAPS_AT_ONCE = 5
_TAPS_FOR_A_RESULT = 2

Rows: TypeAlias = tuple[Lanes, ...]  # a value for each of the output rows


def direct_cost(bank: FilterBank, *, energy: bool) -> float:
    """The time for one pixel. The unit of all costs is the time of one tap."""
    count = len(bank)
    taps = bank.shape[0] * bank.shape[1]
    zeros = count * (min(count, taps) - 1) / 2 if energy else 0  # see `_staircase`
    return count * (taps + _TAPS_FOR_A_RESULT) - zeros


def direct_table(bank: FilterBank, like: Array, *, energy: bool) -> Array:
    """The taps that `direct_outputs` takes: ``(filter, chip rows, chip cols)``."""
    return bank.table(like, _staircase if energy else np.asarray)


def _staircase(filters: np.ndarray) -> np.ndarray:
    """Filters with the same energy, of which the k-th starts, column by column, with k zeros."""
    count, rows, cols = filters.shape
    steps: np.ndarray = np.linalg.qr(filters.mT.reshape(count, -1)).R
    return steps.reshape(-1, cols, rows).mT


@body
def _plus_pixel(
    sums: Rows, run: tuple[Lanes, ...], count: int, tile: Plane, corner: Shape, down: int
) -> Rows:
    """``sums[i] + run[down - i] * x``, for the pixel x that lies `down` rows below `corner`."""
    if down >= ROWS_AT_ONCE + count - 1:
        return sums
    x = load(tile, corner[0] + down, corner[1])

    def at(row: int) -> Lanes:
        return sums[row] + run[down - row] * x if 0 <= down - row < count else sums[row]

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def _plus_run(
    sums: Rows, taps: Plane, first: Shape, count: int, tile: Plane, corner: Shape
) -> Rows:
    """Add `count` taps, from `first` down. `count` is a literal, so every test of it folds away."""

    def tap(down: int) -> Lanes:
        return broadcast(taps, first[0] + min(down, count - 1), first[1])

    run = tap(0), tap(1), tap(2), tap(3), tap(4)

    def plus(sums: Rows, down: int) -> Rows:
        return _plus_pixel(sums, run, count, tile, corner, down)

    # The compiler would not unroll a loop of this size.
    sums = plus(plus(plus(plus(sums, 0), 1), 2), 3)
    sums = plus(plus(plus(plus(sums, 4), 5), 6), 7)
    return plus(plus(plus(plus(sums, 8), 9), 10), 11)


@body
def _responses(tile: Plane, taps: Plane, zeros: int, row: int, col: int) -> Rows:
    """``sum(taps[i, j] * tile[row + r + i, col + j])`` for eight r. So many `zeros` come first."""
    zero = constant(tile, 0)
    sums: Rows = zero, zero, zero, zero, zero, zero, zero, zero
    height, width = taps.shape
    down = zeros
    for across in range(width):
        while down < height:
            count = min(height - down, _TAPS_AT_ONCE)
            first = down, across
            corner = row + down, col + across
            if count == 5:
                sums = _plus_run(sums, taps, first, 5, tile, corner)
            elif count == 4:
                sums = _plus_run(sums, taps, first, 4, tile, corner)
            elif count == 3:
                sums = _plus_run(sums, taps, first, 3, tile, corner)
            elif count == 2:
                sums = _plus_run(sums, taps, first, 2, tile, corner)
            else:
                sums = _plus_run(sums, taps, first, 1, tile, corner)
            down += count
        down -= height
    return sums


@body
def _plus_squares(sums: Rows, x: Rows) -> Rows:
    def at(down: int) -> Lanes:
        return sums[down] + x[down] * x[down]

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def direct_outputs(tile: Plane, filters: Array, job: Job, plane: int, row: int, col: int) -> Rows:
    """Eight rows of one `plane` of a job's output, for the chips that start at (row, col)."""
    zero = constant(tile, 0)
    x: Rows = zero, zero, zero, zero, zero, zero, zero, zero
    for index in range(plane, len(filters) if job.energy else plane + 1):
        responses = _responses(tile, filters[index], index if job.energy else 0, row, col)
        x = _plus_squares(x, responses) if job.energy else responses
    return x
