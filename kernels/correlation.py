"""Correlation with a bank of filters: the bodies, and the planning that both targets share.

There are two ways, chosen by cost. *Direct* sums the taps, eight output rows at a time.
*Blocks* is overlap-save with a 64x64 FFT, in which two neighbouring blocks of the image are the
real and imaginary parts of one transform; a real filter keeps them apart.

Either way a job gives one plane for each filter, or the sum of their squares (the *energy*).
The image's *companion* is a plane of its shape: the variance that whitens it before the energy is
taken, or else the weight that each plane is multiplied by.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.tables import FilterBank
from ..core.window import Shape, Window
from . import fft
from .lanes import (
    Lanes,
    Plane,
    body,
    broadcast,
    constant,
    finite_or,
    load,
    load_inside,
    sqrt,
    store_inside,
)

ROWS_AT_ONCE = 8

_TAPS_FOR_A_DIRECT_RESULT = 2
_TAPS_FOR_A_TRANSFORM = 50
_TAPS_FOR_AN_ARRAY_FFT = 500


class Job(NamedTuple):
    top: int  # the image pixel of the first output
    left: int
    chip_rows: int
    chip_cols: int
    step_rows: int  # the outputs that one block or tile yields
    step_cols: int
    whiten: int
    weigh: int
    energy: int


def plan(bank: FilterBank, region: Window, step: Shape, *, accompanied: bool, energy: bool) -> Job:
    flags = accompanied and energy, accompanied and not energy, energy
    return Job(region.top, region.left, *bank.shape, *step, *map(int, flags))


def block_step(chip: Shape) -> Shape:
    """The outputs that one FFT block yields."""
    rows, cols = fft.SIZE + 1 - chip[0], fft.SIZE + 1 - chip[1]
    # Giving up a column or two can save a whole vector of them.
    return rows, cols - cols % 16 if cols % 16 <= 2 else cols


def direct_cost(bank: FilterBank) -> float:
    """The time for one pixel, in taps. The costs were measured on a CPU."""
    return len(bank) * (bank.shape[0] * bank.shape[1] + _TAPS_FOR_A_DIRECT_RESULT)


def blocks_cost(bank: FilterBank) -> float:
    step = block_step(bank.shape)
    if min(step) < 1:
        return math.inf
    transforms = (len(bank) + 1) / 2
    return _TAPS_FOR_A_TRANSFORM * transforms * fft.SIZE**2 / (step[0] * step[1])


def array_code_cost(bank: FilterBank) -> float:
    """The array code picks its FFT size freely, so it wins for the largest chips."""
    return _TAPS_FOR_AN_ARRAY_FFT * (len(bank) + 1)


def _spectra(filters: np.ndarray) -> np.ndarray:
    """What multiplies a block's spectrum: ``(filter, real or imaginary, across, down)``."""
    _, rows, cols = filters.shape
    waves = np.exp(2j * np.pi / fft.SIZE * np.outer(fft.FREQUENCY_OF_ROW, range(max(rows, cols))))
    spectra = waves[:, :cols] @ filters.transpose(0, 2, 1) @ waves[:, :rows].T / fft.SIZE**2
    return np.stack([spectra.real, spectra.imag], axis=1)


def _staircase(filters: np.ndarray) -> np.ndarray:
    """Filters with the same energy, of which the k-th starts, column by column, with k zeros."""
    count, rows, cols = filters.shape
    steps: np.ndarray = np.linalg.qr(filters.mT.reshape(count, -1)).R
    return steps.reshape(-1, cols, rows).mT


def direct_table(bank: FilterBank, like: Array, *, energy: bool) -> Array:
    return bank.table(like, _staircase if energy else np.asarray)


def block_tables(bank: FilterBank, like: Array) -> tuple[Array, Array]:
    return bank.table(like, _spectra), fft.twiddles(like)


@body
def _pixel(image: Plane, companion: Plane, job: Job, row: int, col: int) -> Lanes:
    value = load_inside(image, job.top + row, job.left + col)
    if job.whiten:
        value = value / sqrt(load_inside(companion, job.top + row, job.left + col))
    return value


@body
def under_first_tap(image: Plane, companion: Plane, job: Job, row: int, col: int) -> Lanes:
    """What the chip's corner covers for output (row, col). Missing pixels count as zero."""
    value = _pixel(image, companion, job, row - job.chip_rows // 2, col - job.chip_cols // 2)
    return finite_or(value, constant(image, 0))


@body
def filtered(spectrum: fft.Octet, response: fft.Block, octet: int, col: int) -> fft.Octet:
    """Spectrum times filter, ready for the inverse transform.

    The inverse is the forward transform with real and imaginary parts swapped before and after.
    """
    x = fft.product(spectrum, fft.load_octet(response, octet, fft.PACKED, col))

    def swapped(place: int) -> fft.Complex:
        return x[place][1], x[place][0]

    return (
        swapped(0), swapped(1), swapped(2), swapped(3),
        swapped(4), swapped(5), swapped(6), swapped(7),
    )  # fmt: skip


@body
def write_output(
    image: Plane, companion: Plane, job: Job, out: Plane, row: int, col: int, x: Lanes
) -> None:
    """Store `x` if it lies inside `out`. Energy is NaN where the pixel itself is missing."""
    if job.energy:
        value = _pixel(image, companion, job, row, col)
        x = x + (value - value)
    elif job.weigh:
        x = x * load_inside(companion, job.top + row, job.left + col)
    store_inside(out, row, col, x)


@body
def _slide(
    tile: Plane, taps: Plane, height: int, zeros: int, row: int, col: int
) -> tuple[Lanes, ...]:
    """Responses for eight rows, from taps that start with so many `zeros`.

    A window slides down each column, so one load feeds eight taps.
    """
    y0 = y1 = y2 = y3 = y4 = y5 = y6 = y7 = constant(tile, 0)
    for across in range(zeros // height, taps.shape[1]):
        at = col + across
        x0, x1, x2 = load(tile, row, at), load(tile, row + 1, at), load(tile, row + 2, at)
        x3, x4, x5 = load(tile, row + 3, at), load(tile, row + 4, at), load(tile, row + 5, at)
        x6 = load(tile, row + 6, at)
        for down in range(height):
            tap, x7 = broadcast(taps, down, across), load(tile, row + down + 7, at)
            if across * height + down >= zeros:
                y0, y1, y2, y3 = y0 + tap * x0, y1 + tap * x1, y2 + tap * x2, y3 + tap * x3
                y4, y5, y6, y7 = y4 + tap * x4, y5 + tap * x5, y6 + tap * x6, y7 + tap * x7
            x0, x1, x2, x3, x4, x5, x6 = x1, x2, x3, x4, x5, x6, x7
    return y0, y1, y2, y3, y4, y5, y6, y7


@body
def _responses(tile: Plane, taps: Plane, zeros: int, row: int, col: int) -> tuple[Lanes, ...]:
    """A constant height is unrolled, and the window then slides with no copying of registers."""
    if len(taps) == 3:
        return _slide(tile, taps, 3, zeros, row, col)
    if len(taps) == 5:
        return _slide(tile, taps, 5, zeros, row, col)
    return _slide(tile, taps, len(taps), zeros, row, col)


@body
def _plus_squares(sums: tuple[Lanes, ...], x: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    def at(down: int) -> Lanes:
        return sums[down] + x[down] * x[down]

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def direct_to(
    out: Array,
    image: Plane,
    companion: Plane,
    filters: Array,
    job: Job,
    tile: Plane,
    corner: Shape,
    row: int,
    col: int,
    may_have_gaps: bool,
) -> Lanes:
    """Write eight rows from (row, col) of a tile, whose first output is at `corner` of `out`.

    Returns a sum that is finite only if the pixels under the taps all were.
    """
    top, left, zero = corner[0] + row, corner[1] + col, constant(tile, 0)
    x: tuple[Lanes, ...] = zero, zero, zero, zero, zero, zero, zero, zero
    if job.energy:
        for index in range(len(filters)):
            x = _plus_squares(x, _responses(tile, filters[index], index, row, col))
        for down in range(ROWS_AT_ONCE):
            if may_have_gaps:
                write_output(image, companion, job, out[0], top + down, left, x[down])
            else:
                store_inside(out[0], top + down, left, x[down])
    else:
        for index in range(len(filters)):
            x = _responses(tile, filters[index], 0, row, col)
            for down in range(ROWS_AT_ONCE):
                write_output(image, companion, job, out[index], top + down, left, x[down])
    return x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7]
