"""Sums over many spectra: the bodies, which work on a tile that the schedule has staged."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from ..core.tables import Tables
from .elementary import load_as
from .lanes import (
    Lanes,
    Plane,
    body,
    broadcast,
    constant,
    load,
    maximum,
    minimum,
    store,
    store_inside,
    where_less,
)

DOTS = 6  # with two registers to a vector, their sums just fit in AVX2's sixteen

Dots: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]


class Job(NamedTuple):
    features: int
    slack: int  # feature k has no weight beyond band k + slack
    summed: int


def plan(tables: Tables, summed: bool) -> Job:
    features, slack = tables.table(np.empty(0), _extent).tolist()
    return Job(features, slack, int(summed))


def _extent(weights: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Whitening is triangular, and knowing so halves the work."""
    last = weights.shape[1] - 1 - (weights != 0)[:, ::-1].argmax(axis=1)
    return np.array([len(weights), (last - np.arange(len(weights))).max(initial=0)])


def by_band(weights: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """A row for each band: its weights, zeros up to a multiple of `DOTS`, and its origin."""
    return np.column_stack([weights.T, np.zeros((len(origin), -len(weights) % DOTS)), origin])


@body
def dots(a: Plane, first: int, b: Plane, lane: int, depth: int) -> Dots:
    """The products of `DOTS` columns of `a` with the lanes' columns of `b`, over `depth` rows."""
    s0 = s1 = s2 = s3 = s4 = s5 = constant(b, 0)
    for row in range(depth):
        value = load(b, row, lane)
        s0 = s0 + value * broadcast(a, row, first)
        s1 = s1 + value * broadcast(a, row, first + 1)
        s2 = s2 + value * broadcast(a, row, first + 2)
        s3 = s3 + value * broadcast(a, row, first + 3)
        s4 = s4 + value * broadcast(a, row, first + 4)
        s5 = s5 + value * broadcast(a, row, first + 5)
    return s0, s1, s2, s3, s4, s5


@body
def pixel_range(spectra: Plane, lane: int, bands: int, out: Plane, col: int) -> None:
    """Write the least and the greatest band of column `lane` down column `col` of `out`."""
    zero_if_finite = zero = constant(out, 0)
    least = most = load(spectra, 0, lane)
    for band in range(bands):
        value = load(spectra, band, lane)
        zero_if_finite = zero_if_finite + zero * value
        least = minimum(least, value)
        most = maximum(most, value)
    store_inside(out, 0, col, least + zero_if_finite)
    store_inside(out, 1, col, most + zero_if_finite)


@body
def gap(stored: Plane, row: int, band: int, centre: Plane) -> Lanes:
    """Bands of one pixel less the centre, in the centre's precision."""
    return load_as(centre, stored, row, band) - load(centre, 0, band)


@body
def add_products(gaps: Plane, first: int, band: int, out: Plane) -> None:
    """Add a tile, with a row for each pixel, to `DOTS` rows of the scatter matrix."""
    sums = dots(gaps, first, gaps, band, gaps.shape[0])
    for index in range(DOTS):
        store(out, first + index, band, load(out, first + index, band) + sums[index])


@body
def centre_pixel(spectra: Plane, lane: int, table: Plane) -> Lanes:
    """Take the origin from column `lane`. The result is zero, or NaN if a band is not finite."""
    zero_if_finite = zero = constant(spectra, 0)
    for band in range(table.shape[0]):
        value = load(spectra, band, lane)
        store(spectra, band, lane, value - broadcast(table, band, table.shape[1] - 1))
        zero_if_finite = zero_if_finite + zero * value
    return zero_if_finite


@body
def add_features(
    gaps: Plane,
    lane: int,
    table: Plane,
    first: int,
    job: Job,
    limit: Lanes,
    total: Lanes,
    out: Plane,
    col: int,
) -> Lanes:
    """Write `DOTS` features down column `col` of `out`, or add their squares to `total` there.

    `total` starts as the result of `centre_pixel`.
    """
    sums = dots(table, first, gaps, lane, min(first + DOTS + job.slack, table.shape[0]))
    for index in range(DOTS):
        feature = maximum(where_less(sums[index], limit, sums[index], limit), -limit)
        if job.summed:
            total = total + feature * feature
        else:
            store_inside(out, first + index, col, total + feature)
    if job.summed and first + DOTS >= job.features:
        store_inside(out, 0, col, total)
    return total
