"""Correlation on the CPU: a block or tile at a time, so that it stays in the nearest cache."""

from __future__ import annotations

from types import NotImplementedType

from ...core.arrays import Array, empty
from ...core.tables import FilterBank
from ...core.threads import for_each_band
from ...core.window import Window
from .. import correlation as shared
from ..correlation import ROWS_AT_ONCE, Job, direct_to, filtered, under_first_tap, write_output
from ..fft import (
    OCTETS,
    PACKED,
    SIZE,
    SPREAD,
    Block,
    first_pass,
    load_octet,
    load_twiddles,
    second_pass,
    squares,
    store_octet,
    total,
)
from ..lanes import Plane, load, store
from .memory import prefetch, scratch, transpose_square
from .target import inlined, kernel, with_dense_rows
from .vectors import all_finite, lane_count

_DIRECT_TILE = (ROWS_AT_ONCE, 256)


@inlined
def _read(image: Plane, companion: Plane, job: Job, top: int, left: int, tile: Plane) -> None:
    for row in range(tile.shape[0]):
        for col in range(0, tile.shape[1], lane_count(image)):
            store(tile, row, col, under_first_tap(image, companion, job, top + row, left + col))


@inlined
def _write(
    image: Plane, companion: Plane, job: Job, top: int, left: int, tile: Plane, out: Plane
) -> None:
    out = out[:, : left + job.step_cols]
    for row in range(min(job.step_rows, out.shape[0] - top)):
        for col in range(0, out.shape[1] - left, lane_count(image)):
            write_output(image, companion, job, out, top + row, left + col, load(tile, row, col))


@inlined
def _begin(block: Block, spacing: int, col: int, twiddles: Block, strip: Block) -> None:
    """The first pass over one vector of columns, into `strip`."""
    for octet in range(OCTETS):
        x = load_octet(block, octet, spacing, col)
        first_pass(strip, octet, spacing, 0, x, load_twiddles(twiddles, octet))


@inlined
def _finish(strip: Block, spacing: int, block: Block, col: int) -> None:
    for octet in range(OCTETS):
        store_octet(block, octet, spacing, col, second_pass(strip, octet, spacing, 0))


@inlined
def _finish_transposed(strip: Block, spacing: int, block: Block, row: int, cols: int) -> None:
    _finish(strip, spacing, strip, 0)
    for col in range(0, cols, lane_count(strip[0])):
        transpose_square(strip[0], col, row, block[0])
        transpose_square(strip[1], col, row, block[1])


@kernel()
def _by_blocks(
    image: Plane, companion: Plane, spectra: Array, table: Array, job: Job, out: Array
) -> None:
    width = lane_count(image)
    twiddles = table[0], table[1]
    strip = scratch(image, SIZE, width), scratch(image, SIZE, width)
    spectrum = scratch(image, SIZE, SIZE), scratch(image, SIZE, SIZE)
    work = scratch(image, SIZE, SIZE), scratch(image, SIZE, SIZE)
    result = scratch(image, SIZE, SIZE), scratch(image, SIZE, SIZE)
    for top in range(0, out.shape[1], job.step_rows):
        for left in range(0, out.shape[2], 2 * job.step_cols):
            _read(image, companion, job, top, left, spectrum[0])
            _read(image, companion, job, top, left + job.step_cols, spectrum[1])
            for col in range(0, SIZE, width):
                _begin(spectrum, SPREAD, col, twiddles, strip)
                _finish_transposed(strip, PACKED, work, col, SIZE)
            for col in range(0, SIZE, width):
                _begin(work, SPREAD, col, twiddles, strip)
                _finish(strip, PACKED, spectrum, col)

            for index in range(len(spectra)):
                response = spectra[index, 0], spectra[index, 1]
                for col in range(0, SIZE, width):
                    for octet in range(OCTETS):
                        x = filtered(load_octet(spectrum, octet, PACKED, col), response, octet, col)
                        first_pass(strip, octet, PACKED, 0, x, load_twiddles(twiddles, octet))
                    _finish_transposed(strip, SPREAD, work, col, job.step_cols)
                for col in range(0, job.step_cols, width):
                    _begin(work, PACKED, col, twiddles, strip)
                    for octet in range(OCTETS):
                        x = second_pass(strip, octet, SPREAD, 0)
                        if job.energy:
                            x = squares(x)
                            if index:
                                x = total(x, load_octet(result, octet, SPREAD, col))
                        store_octet(result, octet, SPREAD, col, x)
                if not job.energy or index == len(spectra) - 1:
                    plane = out[0 if job.energy else index]
                    _write(image, companion, job, top, left, result[1], plane)  # still swapped
                    _write(image, companion, job, top, left + job.step_cols, result[0], plane)


@inlined
def _expect(plane: Plane, row: int, col: int) -> None:
    """Small chips are bound by memory, so fetch the next rows while the taps are summed."""
    for down in range(ROWS_AT_ONCE):
        prefetch(plane, row + down + ROWS_AT_ONCE, col)


@kernel()
def _direct(image: Plane, companion: Plane, filters: Array, job: Job, out: Array) -> None:
    """Taps read the image itself where they can. Edges, gaps and whitening go through a tile."""
    lanes, cols = lane_count(image), out.shape[2]
    tile = scratch(image, job.step_rows + job.chip_rows - 1, job.step_cols + job.chip_cols - 1)
    corner = job.chip_rows // 2 - job.top, job.chip_cols // 2 - job.left  # the image's, in `out`
    end = min(corner[1] + image.shape[1] + 2 - job.chip_cols - lanes, cols)
    for top in range(0, out.shape[1], job.step_rows):
        row, left = top - corner[0], 0
        in_place = not job.whiten and 0 <= row <= len(image) - len(tile)
        while left < cols:
            if in_place and corner[1] <= left < end:
                col = left - corner[1]
                _expect(image, row + job.chip_rows - 1, col)
                _expect(out[0], top, left)
                probe = direct_to(
                    out, image, companion, filters, job, image, corner, row, col, False
                )
                if all_finite(probe):
                    left += lanes
                    continue
            width = lanes if in_place and left < corner[1] else min(job.step_cols, cols - left)
            _read(image, companion, job, top, left, tile[:, : width + job.chip_cols - 1])
            for col in range(0, width, lanes):
                direct_to(out, image, companion, filters, job, tile, (top, left), 0, col, True)
            left += width


def _run(
    image: Array,
    companion: Array | None,
    bank: FilterBank,
    region: Window,
    *,
    energy: bool,
    threads: int,
) -> Array | NotImplementedType:
    by_blocks, direct = shared.blocks_cost(bank), shared.direct_cost(bank)
    if min(by_blocks, direct) > shared.array_code_cost(bank):
        return NotImplemented
    tables: tuple[Array, ...]
    if by_blocks < direct:
        run, step, tables = (
            _by_blocks,
            shared.block_step(bank.shape),
            shared.block_tables(bank, image),
        )
    else:
        run, step, tables = (
            _direct,
            _DIRECT_TILE,
            (shared.direct_table(bank, image, energy=energy),),
        )
    image = with_dense_rows(image)
    planes = image, image if companion is None else with_dense_rows(companion)
    out = empty((1 if energy else len(bank), *region.shape), image)

    def fill(band: Window) -> None:
        job = shared.plan(bank, band, step, accompanied=companion is not None, energy=energy)
        run(*planes, *tables, job, out[:, band.within(region).slices[0]])

    for_each_band(fill, region, threads, step[0])
    return out[0] if energy else out


def correlate(
    image: Array, bank: FilterBank, region: Window, weight: Array | None = None
) -> Array | NotImplementedType:
    return _run(image, weight, bank, region, energy=False, threads=1)


def correlation_energy(
    image: Array, variance: Array | None, bank: FilterBank, threads: int
) -> Array | NotImplementedType:
    return _run(image, variance, bank, Window.whole(image.shape), energy=True, threads=threads)
