"""Sums over many spectra on the CPU: a few pixels at a time, staged in the nearest cache."""

from __future__ import annotations

import numpy as np

from ...arrays import Array, empty
from ...tables import Tables
from ..lanes import Plane, constant, load_inside, store, store_inside
from ..spectra import (
    DOTS,
    Job,
    add_products,
    by_band,
    gap,
    plan,
    project_pixel,
    squared_distance,
)
from . import elementary as elementary
from .target import inlined, kernel, with_dense_rows
from .vectors import WIDEST_VECTOR, lane_count, narrowed, scratch, transpose_square

_PIXELS_AT_ONCE = 128


@inlined
def _stage(source: Plane, turned: bool, top: int, left: int, square: Plane, tile: Plane) -> None:
    """Copy to `tile` from (top, left) of `source`, or of its transpose if that is `turned`."""
    lanes = lane_count(tile)
    if not turned:
        for row in range(tile.shape[0]):
            for col in range(0, tile.shape[1], lanes):
                store(tile, row, col, load_inside(source, top + row, left + col))
        return
    for row in range(0, tile.shape[0], lanes):
        for col in range(0, tile.shape[1], lanes):
            for lane in range(lanes):
                store(square, lane, 0, load_inside(source, left + col + lane, top + row))
            transpose_square(square, 0, row, tile[:, col:])


@inlined
def _rounded_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


@kernel()
def _squared_distances(stored: Plane, by_pixel: bool, centre: Plane, out: Plane) -> None:
    lanes = lane_count(out)
    square, tile = scratch(out, lanes, lanes), scratch(out, _rounded_up(centre.size, lanes), lanes)
    for col in range(0, out.shape[1], lanes):
        _stage(stored, by_pixel, 0, col, square, tile)
        store_inside(out, 0, col, squared_distance(tile, 0, centre))


@kernel(registers=2)
def _project(
    stored: Plane, by_pixel: bool, table: Plane, job: Job, limit: float, out: Plane
) -> None:
    lanes, stored = lane_count(out), narrowed(stored)
    side = lane_count(stored)
    square, tile = scratch(stored, side, side), scratch(out, _rounded_up(len(table), side), lanes)
    staged = narrowed(tile)
    for col in range(0, out.shape[1], lanes):
        _stage(stored, by_pixel, 0, col, square, staged)
        project_pixel(tile, 0, table, job, constant(out, limit), out, col)


@kernel(registers=2)
def _scatter(
    centre: Plane, stored: Plane, by_pixel: bool, bands: int, wanted: Plane, out: Plane
) -> None:
    """The lower triangle is summed, then mirrored. The plain sums are in row `bands`."""
    lanes, stored = lane_count(centre), narrowed(stored)
    width = _rounded_up(bands + DOTS, lanes)
    square = scratch(stored, lane_count(stored), lane_count(stored))
    tile = scratch(stored, _PIXELS_AT_ONCE, _rounded_up(width, lane_count(stored)))
    gaps = scratch(centre, _PIXELS_AT_ONCE, width)
    for top in range(0, wanted.shape[1], _PIXELS_AT_ONCE):
        _stage(stored, not by_pixel, top, 0, square, tile)
        count = 0
        for row in range(min(_PIXELS_AT_ONCE, wanted.shape[1] - top)):
            if wanted[0, top + row] > 0:
                for band in range(0, width, lanes):
                    store(gaps, count, band, gap(tile, row, band, centre))
                count += 1
        for band in range(0, bands, lanes):
            for first in range(band, bands + 1, DOTS):
                add_products(gaps[:count], first, band, out)
    for row in range(bands):
        for col in range(row):
            out[col, row] = out[row, col]


def _as_stored(spectra: Array) -> tuple[Plane, bool]:
    """The spectra or their transpose, whichever has dense rows; and whether those are pixels."""
    by_pixel = spectra.strides[0] == spectra.itemsize
    return with_dense_rows(spectra.T if by_pixel else spectra), by_pixel


def _zero_padded(values: Array, length: int, unit: int, like: Array) -> Plane:
    padded = empty((1, _rounded_up(length, unit)), like)
    padded[0, : len(values)], padded[0, len(values) :] = values, 0
    return padded


def squared_distances(spectra: Array, centre: Array) -> Array:
    out = empty((1, spectra.shape[1]), spectra)
    _squared_distances(*_as_stored(spectra), with_dense_rows(centre[None]), out)
    return out[0]


def project(spectra: Array, tables: Tables, limit: float, summed: bool) -> Array:
    job = plan(tables, summed)
    out = empty((1 if summed else job.features, spectra.shape[1]), spectra)
    _project(*_as_stored(spectra), tables.table(spectra, by_band), job, float(limit), out)
    return out


def scatter_about(centre: Array, spectra: Array, wanted: Array) -> Array:
    bands = len(spectra)
    centre = _zero_padded(centre, bands + DOTS, WIDEST_VECTOR, centre)
    centre[0, bands] = -1  # so this band's gap is one, and its products are the plain sums
    out = empty((bands + DOTS, centre.shape[1]), centre)
    out[...] = 0
    stored = _as_stored(spectra.astype(np.float32, copy=False))
    _scatter(centre, *stored, bands, wanted[None], out)
    return out[: bands + 1, :bands]
