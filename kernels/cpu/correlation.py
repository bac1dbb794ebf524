"""Correlation on the CPU: a block or tile at a time, so that it stays in the nearest caches."""

from __future__ import annotations

import math
from types import NotImplementedType

import numpy as np

from ...core.arrays import Array, empty
from ...core.checks import check_variance
from ...core.tables import FilterBank
from ...core.threads import for_each_band
from ...core.window import Shape, Window
from ..correlation import Job, direct_cost, plan
from ..direct_correlation import ROWS_AT_ONCE, direct_outputs, direct_table
from ..lanes import Plane, constant, store
from ..outlier_guard import RUN, can_guard
from . import block_correlation
from .block_correlation import by_blocks
from .correlation_pixels import first_tap, read_tile, write_rows
from .memory import prefetch, scratch, window_at
from .target import inlined, kernel, with_dense_rows
from .vectors import CACHE_LINE, lane_count

_TILE = (2 * ROWS_AT_ONCE, 256)  # outputs
_STAGED_COLS = 1024  # a constant pitch puts every row at a fixed offset, which spares registers
_TAPS_FOR_AN_ARRAY_FFT = 400  # the array code picks its size freely, and wins for the largest chips


@inlined
def _fetch_share(plane: Plane, col: int) -> None:
    """Fetch a part of eight rows. Each vector of columns fetches another, so that none stalls."""
    lanes = lane_count(plane)
    row = col // lanes % ROWS_AT_ONCE
    for ahead in range(0, ROWS_AT_ONCE * lanes, CACHE_LINE // plane.itemsize):
        prefetch(plane, row, col - row * lanes + ahead)


@kernel()
def _direct(image: Plane, companion: Plane, filters: Array, job: Job, out: Array) -> None:
    """Sum the taps of `filters` over tiles, into `out`: ``(filter or 1, rows, cols)``."""
    lanes = lane_count(image)
    staged_rows = job.step_rows + job.chip_rows - 1
    tile = scratch(image, staged_rows + RUN, _STAGED_COLS)
    results = scratch(image, ROWS_AT_ONCE, _TILE[1])
    no_floor = constant(image, -math.inf)
    for top in range(0, out.shape[1], job.step_rows):
        for left in range(0, out.shape[2], job.step_cols):
            cols = min(job.step_cols, out.shape[2] - left)
            staged = staged_rows, cols + job.chip_cols - 1
            has_gaps = read_tile(image, companion, job, (top, left), staged, tile)
            below, first_col = first_tap(job, top + staged_rows, left)
            for row in range(0, min(job.step_rows, out.shape[1] - top), ROWS_AT_ONCE):
                corner = top + row, left
                for index in range(len(out)):
                    plane = out[index]
                    source = window_at(image, below + row, first_col)
                    target = window_at(plane, top + row, left)
                    for col in range(0, cols, lanes):
                        _fetch_share(source, col)
                        _fetch_share(target, col)
                        x = direct_outputs(tile, filters, job, index, row, col)
                        for down in range(ROWS_AT_ONCE):
                            store(results, down, col, x[down])
                    write_rows(
                        image, companion, job, results, corner, cols, no_floor, has_gaps, plane
                    )


def _run(
    image: Array,
    companion: Array | None,
    bank: FilterBank,
    region: Window,
    *,
    energy: bool,
    guard: bool = False,
    threads: int = 1,
) -> Array | NotImplementedType:
    size, step, blocks_cost = block_correlation.best_blocks(
        len(bank), bank.shape, region.shape, image.itemsize
    )
    if guard and not can_guard(bank):
        blocks_cost = math.inf
    fits_a_tile = _TILE[1] + bank.shape[1] - 1 <= _STAGED_COLS
    taps_cost = direct_cost(bank) if fits_a_tile else math.inf
    if min(blocks_cost, taps_cost) > _TAPS_FOR_AN_ARRAY_FFT * (len(bank) + 1):
        return NotImplemented
    image = with_dense_rows(image)
    planes = image, image if companion is None else with_dense_rows(companion)
    out = empty((1 if energy else len(bank), *region.shape), image)

    def job_and_output(window: Window, step: Shape) -> tuple[Job, Array]:
        accompanied = companion is not None
        job = plan(bank, window, step, accompanied=accompanied, energy=energy, guard=guard)
        return job, out[(slice(None), *window.within(region).slices)]

    def fill_directly(window: Window) -> None:
        _direct(*planes, direct_table(bank, image, energy=energy), *job_and_output(window, _TILE))

    def fill_by_blocks(band: Window) -> None:
        rows = step[0]
        cols = 2 * step[1]
        skipped = np.zeros((math.ceil(band.rows / rows), math.ceil(band.cols / cols)), bool)
        tables = block_correlation.tables(bank, image, size)
        by_blocks(*planes, *tables, size, *job_and_output(band, step), skipped)
        for down, across in np.argwhere(skipped).tolist():
            pair = Window(band.top + down * rows, band.left + across * cols, rows, cols)
            fill_directly(pair.clipped(band))

    if blocks_cost < taps_cost:
        for_each_band(fill_by_blocks, region, threads, step[0])
    else:
        for_each_band(fill_directly, region, threads, _TILE[0])
    return out[0] if energy else out


def correlate(
    image: Array, bank: FilterBank, region: Window, weight: Array | None = None
) -> Array | NotImplementedType:
    return _run(image, weight, bank, region, energy=False)


def correlation_energy(
    image: Array, variance: Array | None, bank: FilterBank, threads: int, guard: bool = False
) -> Array | NotImplementedType:
    whole = Window.whole(image.shape)
    energy = _run(image, variance, bank, whole, energy=True, guard=guard, threads=threads)
    if guard and variance is not None and energy is not NotImplemented:
        check_variance(is_negative=np.any(variance < 0))
    return energy
