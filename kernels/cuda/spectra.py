"""Sums over many spectra on a GPU, fused with the centring.

With few bands the work is bound by memory, and one pass beats several. With many, the products are
left to the definitions, and so to cuBLAS.
"""

from __future__ import annotations

from types import NotImplementedType

from ...core.arrays import Array, empty, full
from ...core.tables import Tables
from ..lanes import Plane, constant, load_inside, store
from ..spectra import (
    DOTS,
    Job,
    add_features,
    add_products,
    by_band,
    centre_pixel,
    gap,
    pixel_range,
    plan,
)
from .target import cuda, kernel, pieces, scalar_like

_THREADS = 128
_WARP = 32
_MOST_BANDS = _WARP
_GROUPS = _WARP // DOTS + 1  # of rows of the scatter matrix, the plain sums included
_WIDTH = _GROUPS * DOTS
_PIXELS_AT_ONCE = 64
_MOST_BLOCKS = 512


@kernel(block=(_THREADS, 1))
def _value_range(spectra: Plane, out: Plane) -> None:
    col = cuda.blockIdx.x * _THREADS + cuda.threadIdx.x
    if col < out.shape[1]:
        pixel_range(spectra, col, spectra.shape[0], out, col)


@kernel(block=(_THREADS, 1))
def _project(spectra: Plane, table: Plane, job: Job, limit: float, out: Plane) -> None:
    """Each thread keeps its pixel in its own column of shared memory, so none waits."""
    tile = cuda.shared.array((_MOST_BANDS, _THREADS), out.dtype)
    lane, col = cuda.threadIdx.x, cuda.blockIdx.x * _THREADS + cuda.threadIdx.x
    for band in range(len(table)):
        store(tile, band, lane, load_inside(spectra, band, col))
    total = centre_pixel(tile, lane, table)
    for first in range(0, job.features, DOTS):
        total = add_features(tile, lane, table, first, job, limit, total, out, col)


@kernel(block=(_WARP, _GROUPS))
def _scatter(centre: Plane, by_pixel: Plane, wanted: Plane, partial: Array) -> None:
    """A block adds tile after tile to a matrix of its own; each warp has `DOTS` of its rows."""
    gaps = cuda.shared.array((_PIXELS_AT_ONCE, _WIDTH), centre.dtype)
    (pixels, bands), thread = by_pixel.shape, cuda.threadIdx.y * _WARP + cuda.threadIdx.x
    for top in range(cuda.blockIdx.x * _PIXELS_AT_ONCE, pixels, len(partial) * _PIXELS_AT_ONCE):
        for index in range(thread, _PIXELS_AT_ONCE * _WIDTH, _WARP * _GROUPS):
            row, band = index // _WIDTH, index % _WIDTH
            value = constant(centre, 0)
            if top + row < pixels and wanted[0, top + row] > 0:
                value = constant(centre, 1)  # past the bands, for the plain sums
                if band < bands:
                    value = gap(by_pixel, top + row, band, centre)
            store(gaps, row, band, value)
        cuda.syncthreads()
        add_products(gaps, cuda.threadIdx.y * DOTS, cuda.threadIdx.x, partial[cuda.blockIdx.x])
        cuda.syncthreads()


def value_range(spectra: Array) -> Array:
    out = empty((2, spectra.shape[1]), spectra)
    _value_range(pieces(spectra.shape[1], _THREADS), spectra, out)
    return out


def project(
    spectra: Array, tables: Tables, limit: float, summed: bool
) -> Array | NotImplementedType:
    bands, pixels = spectra.shape
    if bands > _MOST_BANDS:
        return NotImplemented
    job = plan(tables, summed)
    out = empty((1 if summed else job.features, pixels), spectra)
    table = tables.table(spectra, by_band)
    _project(pieces(pixels, _THREADS), spectra, table, job, scalar_like(out, limit), out)
    return out


def scatter_about(
    centre: Array, spectra: Array, wanted: Array, may_round: bool
) -> Array | NotImplementedType:
    bands, pixels = spectra.shape
    if bands > _MOST_BANDS:
        return NotImplemented
    blocks = min(pieces(pixels, _PIXELS_AT_ONCE), _MOST_BLOCKS)
    partial = full((blocks, _WIDTH, _WARP), 0, centre)
    _scatter(blocks, centre[None], spectra.T, wanted[None], partial)
    return partial.sum(axis=0)[: bands + 1, :bands]
