"""The SemiP score of a pixel: the body.

`planes` holds the features one under another. `inverse` is one over their length, or NaN where a
pixel is missing. Column `lane` of `work` holds the angles, then the two directions.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..core.arrays import Array
from ..core.cells import SEPARATED, SemipCells
from .elementary import asin_of_root
from .lanes import (
    Lanes,
    Plane,
    body,
    constant,
    finite_or,
    load,
    load_inside,
    maximum,
    minimum,
    sqrt,
    store,
    where_less,
)
from .logistic import describe, divergence, fit_line


class Job(NamedTuple):
    features: int
    plane_rows: int
    samples: int
    test_outer: int
    reference_outer: int
    reference_inner: int
    outer: int
    inner: int
    fewest: int
    wants_chi2: int

    @property
    def work_rows(self) -> int:
        return 2 * (self.samples + self.features)


def plan(features: Array, cells: SemipCells, wants_chi2: bool) -> Job:
    count, rows, _ = features.shape
    test, reference, variability = cells
    fewest = math.ceil(variability.fewest)
    return Job(
        count, rows, variability.size, test.outer, *reference, *variability, fewest, int(wants_chi2)
    )


@body
def _next_across(down: int, across: int, inner: int) -> int:
    """The next column of a cell's row, stepping over its hole."""
    at_hole = 2 * abs(down) < inner and 2 * abs(across + 1) < inner
    return across + 1 + (inner if at_hole else 0)


@body
def _direction(
    planes: Plane,
    job: Job,
    row: int,
    col: int,
    outer: int,
    inner: int,
    work: Plane,
    at: int,
    lane: int,
) -> None:
    """Put the unit vector along a cell's mean in the rows of `work` from `at`."""
    reach, energy = outer // 2, constant(work, 0)
    for feature in range(job.features):
        total = constant(work, 0)
        for down in range(-reach, reach + 1):
            across = -reach
            while across <= reach:
                total = total + load(planes, feature * job.plane_rows + row + down, col + across)
                across = _next_across(down, across, inner)
        store(work, at + feature, lane, total)
        energy = energy + total * total
    inverse = constant(work, 1) / sqrt(energy)
    for feature in range(job.features):
        store(work, at + feature, lane, load(work, at + feature, lane) * inverse)


@body
def _angle(work: Plane, squared_chord: Lanes) -> Lanes:
    half = asin_of_root(minimum(squared_chord * constant(work, 0.25), constant(work, 1)))
    return half + half


@body
def _squared_chords(
    planes: Plane, inverse: Lanes, job: Job, row: int, col: int, work: Plane, lane: int
) -> tuple[Lanes, Lanes]:
    """From one pixel's unit vector to the reference's, and to the test cell's."""
    to_reference = to_test = constant(work, 0)
    for feature in range(job.features):
        unit = load(planes, feature * job.plane_rows + row, col) * inverse
        gap0 = unit - load(work, 2 * job.samples + feature, lane)
        gap1 = unit - load(work, 2 * job.samples + job.features + feature, lane)
        to_reference, to_test = to_reference + gap0 * gap0, to_test + gap1 * gap1
    return to_reference, to_test


@body
def score_pixel(
    planes: Plane,
    inverse: Plane,
    job: Job,
    row: int,
    col: int,
    tau: Lanes,
    tolerance: Lanes,
    work: Plane,
    lane: int,
) -> Lanes:
    """The score of output (row, col), whose window has its corner at (row, col) of the planes."""
    reach, split, end = job.outer // 2, job.samples, 2 * job.samples
    row, col = row + reach, col + reach
    _direction(planes, job, row, col, job.reference_outer, job.reference_inner, work, end, lane)
    _direction(planes, job, row, col, job.test_outer, 0, work, end + job.features, lane)
    sample = 0
    for down in range(-reach, reach + 1):
        across = -reach
        while across <= reach:
            y, x = row + down, col + across
            to_reference, to_test = _squared_chords(
                planes, load(inverse, y, x), job, y, x, work, lane
            )
            store(work, sample, lane, to_reference)
            store(work, split + sample, lane, to_test)
            sample, across = sample + 1, _next_across(down, across, job.inner)
    for sample in range(end):
        store(work, sample, lane, _angle(work, load(work, sample, lane)))

    zero = constant(work, 0)
    x0, x1 = describe(work, lane, 0, split), describe(work, lane, split, end)
    line, score = fit_line(work, lane, split, end, x0, x1, tau, tolerance)
    if not job.wants_chi2:
        score = where_less(x0.mean, x1.mean, divergence(line, x0, x1), zero)
    present = minimum(x0.size, x1.size)
    score = score * (constant(work, job.samples) / present)  # as if the cell were full
    score = minimum(score, constant(work, SEPARATED)) + zero * load(inverse, row, col)
    return where_less(present, constant(work, job.fewest), constant(work, math.nan), score)


@body
def pool_pixel(scores: Plane, pooling: Lanes, row: int, col: int) -> Lanes:
    """For output (row, col), whose 3x3 cell has its corner at (row, col) of `scores`."""
    zero, one = constant(scores, 0), constant(scores, 1)
    total = count = zero
    for down in range(3):
        for across in range(3):
            score = load_inside(scores, row + down, col + across)
            total = total + finite_or(score, zero)
            count = count + finite_or(one + zero * score, zero)
    own = load_inside(scores, row + 1, col + 1)
    return maximum(own, own + pooling * (total / count - own))
