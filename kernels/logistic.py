"""The two-sample logistic fit: the bodies. `gpuanom.ops.logistic` explains the method.

Each lane has its own pair of samples, down column `lane` of `work`: the reference in the first
`split` rows, and the test sample from there to `end`. NaN marks a missing value.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..newton import LEAST_FLOOR, LONGEST_STEP, MOST_STEPS, TINY
from .elementary import any_less, chance_against
from .lanes import Lanes, Plane, body, constant, load, maximum, minimum, store_inside, where_less

MOST_SAMPLES = 4096  # longer sums lose digits, unless taken pairwise as the array code does


class Sample(NamedTuple):
    size: Lanes
    mean: Lanes
    least: Lanes
    most: Lanes


class Line(NamedTuple):
    """The log of the density ratio: ``height + slope * u``, with ``u = (x - centre) * scale``."""

    centre: Lanes
    scale: Lanes
    height: Lanes
    slope: Lanes


@body
def _if_present(work: Plane, x: Lanes, value: Lanes) -> Lanes:
    return where_less(x, constant(work, math.inf), value, constant(work, 0))


@body
def describe(work: Plane, lane: int, first: int, end: int) -> Sample:
    size = total = constant(work, 0)
    least, most = constant(work, math.inf), constant(work, -math.inf)
    for row in range(first, end):
        x = load(work, row, lane)
        size = size + _if_present(work, x, constant(work, 1))
        least, most = minimum(least, x), maximum(most, x)
    for row in range(first, end):  # from the least, so that a large offset costs no digits
        x = load(work, row, lane)
        total = total + _if_present(work, x, x - least)
    return Sample(size, least + total / size, least, most)


@body
def _chance(work: Plane, row: int, lane: int, line: Line, odds: Lanes) -> Lanes:
    """The r of `_misfit`, or zero for a missing value."""
    x = load(work, row, lane)
    u = _if_present(work, x, (x - line.centre) * line.scale)
    return _if_present(work, x, chance_against(line.height + line.slope * u, odds))


@body
def _misfit(
    work: Plane, lane: int, first: int, end: int, line: Line, odds: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Sums of r, ru, w, wu and wuu, for ``r = 1 / (1 + odds exp(line))``, ``w = r (1 - r)``."""
    sum_r = sum_ru = sum_w = sum_wu = sum_wuu = constant(work, 0)
    for row in range(first, end):
        r = _chance(work, row, lane, line, odds)
        x = load(work, row, lane)
        u = _if_present(work, x, (x - line.centre) * line.scale)
        w = r - r * r
        wu = w * u
        sum_r, sum_ru = sum_r + r, sum_ru + r * u
        sum_w, sum_wu, sum_wuu = sum_w + w, sum_wu + wu, sum_wuu + wu * u
    return sum_r, sum_ru, sum_w, sum_wu, sum_wuu


@body
def _guess(
    work: Plane, lane: int, end: int, flat: Line, x0: Sample, x1: Sample, floor: Lanes
) -> tuple[Lanes, Lanes]:
    """A height and a slope: one step from `flat`, corrected for the sigmoid's next two terms."""
    half, one, size = constant(work, 0.5), constant(work, 1), x0.size + x1.size
    m2 = m3 = m4 = constant(work, 0)
    for row in range(end):
        x = load(work, row, lane)
        u = _if_present(work, x, (x - flat.centre) * flat.scale)
        square = u * u
        m2, m3, m4 = m2 + square, m3 + square * u, m4 + square * square
    m2, m3, m4, share = m2 / size, m3 / size, m4 / size, x1.size / size
    slope = (x1.mean - x0.mean) * flat.scale / (m2 + floor)
    bend, twist = (
        (half - share) * slope,
        (constant(work, 1 / 6) - share * (one - share)) * slope * slope,
    )
    height = -slope * (bend * m2 + twist * m3)
    excess = (bend * m3 + twist * m4 - (bend + bend) * bend * m2 * m2) / (m2 + floor)
    return minimum(maximum(height, -one), one), slope * (
        one - minimum(maximum(excess, -half), half)
    )


@body
def _newton(
    work: Plane,
    lane: int,
    split: int,
    end: int,
    start: Line,
    odds: Lanes,
    ridge: Lanes,
    tolerance: Lanes,
    live: Lanes,
) -> Line:
    """Climb from `start`, in the lanes where `live` is one.

    `rise` and `turn` are the step being tried, in the line's height and in its slope.
    """
    zero, half, one = constant(work, 0), constant(work, 0.5), constant(work, 1)
    centre, scale, height, slope = start
    rise = turn = zero
    for _ in range(MOST_STEPS):
        if not any_less(zero, live):
            break
        a, b = height + rise, slope + turn
        # Mirrored for the reference, so that r is the small chance of the wrong label in both.
        r0, ru0, w0, wu0, wuu0 = _misfit(
            work, lane, 0, split, Line(centre, scale, -a, -b), one / odds
        )
        r1, ru1, w1, wu1, wuu1 = _misfit(work, lane, split, end, Line(centre, scale, a, b), odds)
        by_height, by_slope = r1 - r0, ru1 - ru0 - ridge * b
        climbing = where_less(by_height * rise + by_slope * turn, zero, zero, one)
        accepted = live * where_less(abs(rise) + abs(turn), one, one, climbing)

        # About the weighted mean the Hessian is diagonal.
        weight = maximum(w0 + w1, constant(work, TINY))
        moved = centre + (wu0 + wu1) / weight / scale
        shift = (moved - centre) * scale
        curvature = wuu0 + wuu1 - shift * (wu0 + wu1) + ridge
        curvature = maximum(curvature, (wuu0 + wuu1) * tolerance + constant(work, TINY))
        next_rise, next_turn = by_height / weight, (by_slope - shift * by_height) / curvature
        size = abs(next_rise) + abs(next_turn) / (one + abs(b))
        brake = minimum(constant(work, LONGEST_STEP) / size, one)

        backed = one - half * live  # a step that was refused is halved
        centre = where_less(zero, accepted, moved, centre)
        height = where_less(zero, accepted, a + b * shift, height)
        slope = where_less(zero, accepted, b, slope)
        rise = where_less(zero, accepted, next_rise * brake, rise * backed)
        turn = where_less(zero, accepted, next_turn * brake, turn * backed)
        live = where_less(tolerance, abs(rise) + abs(turn) / (one + abs(slope)), live, zero)
    return Line(centre, scale, height + rise, slope + turn)


@body
def fit_line(
    work: Plane,
    lane: int,
    split: int,
    end: int,
    x0: Sample,
    x1: Sample,
    tau: Lanes,
    tolerance: Lanes,
) -> Line:
    """The slope is infinite where ``tau = 0`` and the samples are separated."""
    zero, one, infinity = constant(work, 0), constant(work, 1), constant(work, math.inf)
    size, shift = x0.size + x1.size, x1.mean - x0.mean
    width = maximum(x0.most, x1.most) - minimum(x0.least, x1.least) + tau
    scale = where_less(zero, width, one / width, one)
    centre = x0.mean + shift * x1.size / size
    floor = tau * scale * tau * scale
    height, first = _guess(work, lane, end, Line(centre, scale, zero, zero), x0, x1, floor)
    first = where_less(zero, width, first, zero)

    below, above = minimum(x0.most, x1.most), maximum(x0.least, x1.least)
    overlap = where_less(x1.least, x0.most, where_less(x0.least, x1.most, one, zero), zero)
    bounded = where_less(constant(work, LEAST_FLOOR), floor, one, overlap)
    live = where_less(zero, abs(first), bounded, zero)
    ridge = harmonic_size(x0, x1) * floor
    start = Line(centre, scale, where_less(zero, live, height, zero), first)
    line = _newton(work, lane, split, end, start, x1.size / x0.size, ridge, tolerance, live)
    endless = where_less(bounded, one, abs(first), zero)
    return Line(
        where_less(zero, endless, (below + above) * constant(work, 0.5), line.centre),
        scale,
        line.height,
        where_less(zero, endless, first * infinity, line.slope),
    )


@body
def harmonic_size(x0: Sample, x1: Sample) -> Lanes:
    return x0.size * x1.size / (x0.size + x1.size)


@body
def divergence(line: Line, x0: Sample, x1: Sample) -> Lanes:
    return harmonic_size(x0, x1) * line.slope * (line.scale * (x1.mean - x0.mean))


@body
def chi_square(work: Plane, lane: int, end: int, line: Line, x0: Sample, x1: Sample) -> Lanes:
    infinity, odds = constant(work, math.inf), x1.size / x0.size
    first = second = constant(work, 0)
    for row in range(end):
        x = load(work, row, lane)
        u = _if_present(work, x, (x - x0.mean) * line.scale)
        mass = u * _chance(work, row, lane, line, odds)
        first, second = first + mass, second + mass * u
    mean = first / x0.size
    statistic = harmonic_size(x0, x1) * line.slope * line.slope * (second / x0.size - mean * mean)
    return where_less(abs(line.slope), infinity, abs(statistic), abs(line.slope))


@body
def fit_pair(
    work: Plane, lane: int, split: int, tau: Lanes, tolerance: Lanes, out: Plane, col: int
) -> None:
    """Write alpha, beta, chi2 and the divergence down column `col` of `out`."""
    zero, end = constant(work, 0), work.shape[0]
    x0, x1 = describe(work, lane, 0, split), describe(work, lane, split, end)
    line = fit_line(work, lane, split, end, x0, x1, tau, tolerance)
    unless_empty = where_less(zero, x0.size * x1.size, zero, constant(work, math.nan))
    beta = line.slope * line.scale
    alpha = line.height - where_less(zero, abs(line.centre), beta * line.centre, zero)
    store_inside(out, 0, col, alpha + unless_empty)
    store_inside(out, 1, col, beta + unless_empty)
    store_inside(out, 2, col, chi_square(work, lane, end, line, x0, x1) + unless_empty)
    store_inside(out, 3, col, divergence(line, x0, x1) + unless_empty)
