"""Correlation on a GPU: one thread block for each FFT block or tile, in shared memory."""

from __future__ import annotations

from types import NotImplementedType

import numpy as np

from ...core.arrays import Array, empty, itemsize
from ...core.tables import FilterBank
from ...core.window import Window
from .. import correlation as shared
from ..correlation import ROWS_AT_ONCE, Job, direct_to, filtered, under_first_tap, write_output
from ..fft import (
    OCTETS,
    PACKED,
    SIZE,
    SPREAD,
    first_pass,
    load_octet,
    load_twiddles,
    octet_row,
    second_pass,
    squares,
    store_octet,
    total,
)
from ..lanes import Plane, load, store
from .target import cuda, kernel, pieces

_PADDED = SIZE + 1  # so that a warp reading down a column meets every bank once

_TILE = 32  # outputs along each side of a direct tile
_STAGED = 64  # inputs along each side
_ROW_GROUPS = _TILE // ROWS_AT_ONCE


@kernel(block=(SIZE, OCTETS))
def _by_blocks(
    image: Plane, companion: Plane, spectra: Array, table: Array, job: Job, out: Array
) -> None:
    """Each thread owns one octet, and keeps its spectrum, twiddles and energy in registers."""
    real = cuda.shared.array((SIZE, _PADDED), image.dtype)
    imag = cuda.shared.array((SIZE, _PADDED), image.dtype)
    work, turned = (real, imag), (real.T, imag.T)
    col, octet = cuda.threadIdx.x, cuda.threadIdx.y
    across = pieces(out.shape[2], 2 * job.step_cols)
    top = cuda.blockIdx.x // across * job.step_rows
    left = cuda.blockIdx.x % across * 2 * job.step_cols
    right = left + job.step_cols
    factors = load_twiddles((table[0], table[1]), octet)

    for place in range(OCTETS):
        row = octet_row(octet, SPREAD, place)
        store(real, row, col, under_first_tap(image, companion, job, top + row, left + col))
        store(imag, row, col, under_first_tap(image, companion, job, top + row, right + col))
    first_pass(work, octet, SPREAD, col, load_octet(work, octet, SPREAD, col), factors)
    cuda.syncthreads()
    store_octet(work, octet, PACKED, col, second_pass(work, octet, PACKED, col))
    cuda.syncthreads()
    first_pass(turned, octet, SPREAD, col, load_octet(turned, octet, SPREAD, col), factors)
    cuda.syncthreads()
    spectrum = result = second_pass(turned, octet, PACKED, col)

    for index in range(len(spectra)):
        x = filtered(spectrum, (spectra[index, 0], spectra[index, 1]), octet, col)
        first_pass(turned, octet, PACKED, col, x, factors)
        cuda.syncthreads()
        store_octet(turned, octet, SPREAD, col, second_pass(turned, octet, SPREAD, col))
        cuda.syncthreads()
        first_pass(work, octet, PACKED, col, load_octet(work, octet, PACKED, col), factors)
        cuda.syncthreads()
        x = second_pass(work, octet, SPREAD, col)
        if job.energy:
            x = total(squares(x), result) if index else squares(x)
        result = x
        if (not job.energy or index == len(spectra) - 1) and col < job.step_cols:
            plane = out[0 if job.energy else index]
            store_octet(work, octet, SPREAD, col, result)
            for row in range(octet, job.step_rows, SPREAD):
                first, second = load(imag, row, col), load(real, row, col)  # still swapped
                write_output(image, companion, job, plane, top + row, left + col, first)
                write_output(image, companion, job, plane, top + row, right + col, second)
        cuda.syncthreads()


@kernel(block=(_TILE, _ROW_GROUPS), resident=4)
def _direct(image: Plane, companion: Plane, filters: Array, job: Job, out: Array) -> None:
    """The tile and its halo wait in shared memory. Each thread sums eight rows in registers."""
    tile = cuda.shared.array((_STAGED, _STAGED), image.dtype)
    col, first = cuda.threadIdx.x, cuda.threadIdx.y * ROWS_AT_ONCE
    across = pieces(out.shape[2], _TILE)
    top, left = cuda.blockIdx.x // across * _TILE, cuda.blockIdx.x % across * _TILE

    for row in range(cuda.threadIdx.y, _TILE + job.chip_rows - 1, _ROW_GROUPS):
        for at in range(col, _TILE + job.chip_cols - 1, _TILE):
            store(tile, row, at, under_first_tap(image, companion, job, top + row, left + at))
    cuda.syncthreads()
    direct_to(out, image, companion, filters, job, tile, (top, left), first, col, True)


def _run(
    image: Array, companion: Array | None, bank: FilterBank, region: Window, *, energy: bool
) -> Array | NotImplementedType:
    # A float64 block is more shared memory than older cards have.
    by_blocks = shared.blocks_cost(bank) if itemsize(image) == 4 else np.inf
    direct = shared.direct_cost(bank) if _TILE + max(bank.shape) - 1 <= _STAGED else np.inf
    if min(by_blocks, direct) > shared.array_code_cost(bank):
        return NotImplemented
    tables: tuple[Array, ...]
    if by_blocks < direct:
        step = shared.block_step(bank.shape)
        launch, tables, covered = _by_blocks, shared.block_tables(bank, image), 2 * step[1]
    else:
        step = _TILE, _TILE
        launch, tables, covered = _direct, (shared.direct_table(bank, image, energy=energy),), _TILE
    job = shared.plan(bank, region, step, accompanied=companion is not None, energy=energy)
    out = empty((1 if energy else len(bank), *region.shape), image)
    blocks = pieces(region.rows, step[0]) * pieces(region.cols, covered)
    launch(blocks, image, image if companion is None else companion, *tables, job, out)
    return out[0] if energy else out


def correlate(
    image: Array, bank: FilterBank, region: Window, weight: Array | None = None
) -> Array | NotImplementedType:
    return _run(image, weight, bank, region, energy=False)


def correlation_energy(
    image: Array, variance: Array | None, bank: FilterBank, threads: int
) -> Array | NotImplementedType:
    return _run(image, variance, bank, Window.whole(image.shape), energy=True)
