"""Sums over many spectra: the bodies, which work on a tile that the schedule has staged."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from ..tables import Tables
from .elementary import load_as
from .lanes import (
    Lanes,
    Plane,
    body,
    broadcast,
    constant,
    load,
    maximum,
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
def squared_distance(spectra: Plane, lane: int, centre: Plane) -> Lanes:
    total = constant(spectra, 0)
    for band in range(centre.shape[1]):
        gap = load(spectra, band, lane) - broadcast(centre, 0, band)
        total = total + gap * gap
    return total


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
def project_pixel(
    spectra: Plane, lane: int, table: Plane, job: Job, limit: Lanes, out: Plane, col: int
) -> None:
    """From column `lane` of `spectra`, which is overwritten, to column `col` of `out`."""
    bands, origins = table.shape[0], table.shape[1] - 1
    for band in range(bands):
        store(spectra, band, lane, load(spectra, band, lane) - broadcast(table, band, origins))
    energy = constant(out, 0)
    for first in range(0, job.features, DOTS):
        sums = dots(table, first, spectra, lane, min(first + DOTS + job.slack, bands))
        for index in range(DOTS):
            feature = maximum(where_less(sums[index], limit, sums[index], limit), -limit)
            energy = energy + feature * feature
            if not job.summed:
                store_inside(out, first + index, col, feature)
    if job.summed:
        store_inside(out, 0, col, energy)
