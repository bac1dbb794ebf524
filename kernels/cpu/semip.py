"""Logistic fits on the CPU: a vector of pairs at a time, with the samples in the cache."""

from __future__ import annotations

import math
from types import NotImplementedType

from ... import newton
from ...arrays import Array, empty
from ...cells import SemipCells
from ..lanes import Plane, constant, finite_or, load_inside, store, store_inside
from ..logistic import MOST_SAMPLES, fit_pair
from ..semip import Job, plan, score_pixel, stacked
from . import elementary as elementary
from .target import inlined, kernel, with_dense_rows
from .vectors import WIDEST_VECTOR, lane_count, narrowed, scratch, transpose_square


@inlined
def _gather(samples: Plane, first: int, rows: Plane, work: Plane) -> None:
    """Turn rows of `samples`, from `first` on, into the columns of `work`."""
    lanes, missing = lane_count(work), constant(work, math.nan)
    for left in range(0, work.shape[1], lanes):
        for col in range(0, samples.shape[1], lanes):
            for lane in range(lanes):
                values = load_inside(samples, first + left + lane, col)
                store(rows, lane, 0, finite_or(values, missing))
            transpose_square(rows, 0, col, work[:, left:])


@kernel(registers=2)
def _fit_pairs(test: Plane, reference: Plane, tau: float, tolerance: float, out: Plane) -> None:
    lanes, split = lane_count(out), reference.shape[1]
    end = split + test.shape[1]
    work = scratch(out, end + lanes, lanes)
    x0, x1, staged = narrowed(reference), narrowed(test), narrowed(work)
    square = scratch(staged, lane_count(staged), lane_count(staged))
    for first in range(0, out.shape[1], lanes):
        _gather(x0, first, square, staged)
        _gather(x1, first, square, staged[split:])
        fit_pair(work[:end], 0, split, constant(out, tau), constant(out, tolerance), out, first)


@kernel(registers=2)
def _semip_scores(
    planes: Plane, job: Job, work_rows: int, tau: float, tolerance: float, out: Plane
) -> None:
    work = scratch(out, work_rows, lane_count(out))
    settings = constant(out, tau), constant(out, tolerance)
    # Down a column of vectors, so that most of each window is still in the cache.
    for col in range(0, out.shape[1], lane_count(out)):
        for row in range(out.shape[0]):
            score = score_pixel(planes, job, row, col, settings[0], settings[1], work, 0)
            store_inside(out, row, col, score)


def fit_pairs(test: Array, reference: Array, tau: float) -> Array | NotImplementedType:
    if max(test.shape[1], reference.shape[1]) > MOST_SAMPLES:
        return NotImplemented
    out = empty((4, test.shape[0]), test)
    _fit_pairs(*map(with_dense_rows, (test, reference)), float(tau), newton.tolerance(test), out)
    return out


def semip_scores(
    features: Array, inverse_length: Array, cells: SemipCells, tau: float, wants_chi2: bool
) -> Array:
    job = plan(features, cells, wants_chi2)
    out = empty(tuple(side + 1 - job.outer for side in inverse_length.shape), features)
    planes = stacked(features, inverse_length, WIDEST_VECTOR)
    _semip_scores(planes, job, job.work_rows, float(tau), newton.tolerance(features), out)
    return out
