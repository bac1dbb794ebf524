"""The two-sample logistic fit: the bodies. `gpuanom.ops.logistic` explains the method.

Each pass over the samples costs an exponential for every value, so this form takes fewer: it starts
from a better guess, corrects each step for the third derivative (Chebyshev's method), and gathers
the sums for chi2 on the way. One pass then nearly always reaches float32 precision.

Each lane has its own pair of samples, down column `lane` of `work`: the reference in the first
`split` rows, and the test sample from there to `end`. NaN marks a missing value.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

from ..core.newton import LEAST_FLOOR, LONGEST_STEP, MOST_STEPS, TINY
from .elementary import any_less, chance_against
from .lanes import (
    Lanes,
    Plane,
    body,
    constant,
    finite_or,
    load,
    maximum,
    minimum,
    store,
    store_inside,
    where_less,
)

MOST_SAMPLES = 4096  # longer sums lose digits, unless taken pairwise as the array code does
_BITS = 1 / math.log(2)

Powers: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]  # sums of something times 1, u, u^2 and u^3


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
    """Of the finite values. The others become NaN in `work`."""
    size = total = constant(work, 0)
    least, most = constant(work, math.inf), constant(work, -math.inf)
    for row in range(first, end):
        x = finite_or(load(work, row, lane), constant(work, math.nan))
        store(work, row, lane, x)
        size = size + _if_present(work, x, constant(work, 1))
        least, most = minimum(least, x), maximum(most, x)
    for row in range(first, end):  # from the least, so that a large offset costs no digits
        x = load(work, row, lane)
        total = total + _if_present(work, x, x - least)
    return Sample(size, least + total / size, least, most)


@body
def _place(work: Plane, x: Lanes, centre: Lanes, scale: Lanes) -> Lanes:
    return _if_present(work, x, (x - centre) * scale)


@body
def _within(value: Lanes, bound: Lanes) -> Lanes:
    return minimum(maximum(value, -bound), bound)


@body
def _plus(a: Powers, factor: Lanes, b: Powers) -> Powers:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2], a[3] + factor * b[3]


@body
def _times_line(a: Powers, height: Lanes, slope: Lanes) -> Powers:
    """The sums of the same thing times ``height + slope * u``. The last has no meaning."""
    first, second = height * a[0] + slope * a[1], height * a[1] + slope * a[2]
    return first, second, height * a[2] + slope * a[3], a[3]


@body
def _misfit(
    work: Plane, lane: int, first: int, end: int, line: Line, odds: Lanes
) -> tuple[Powers, Powers, Powers]:
    """For ``r = 1 / (1 + odds exp(line))``, ``w = r (1 - r)`` and ``k = w (r - 1/2)``."""
    zero, half, one = constant(work, 0), constant(work, 0.5), constant(work, 1)
    height, slope = line.height * constant(work, _BITS), line.slope * constant(work, _BITS)
    sum_r = sum_w = sum_wr = zero, zero, zero, zero
    u = r = zero
    for row in range(first, end + 1):  # the sums lag by a row, so that they need not wait for it
        x = load(work, min(row, end - 1), lane)
        chance = chance_against(height + slope * ((x - line.centre) * line.scale), odds)
        w, powers = r - r * r, (one, u, u * u, u * u * u)
        sum_r, sum_w = _plus(sum_r, r, powers), _plus(sum_w, w, powers)
        sum_wr = _plus(sum_wr, w * r, powers)
        u, r = _place(work, x, line.centre, line.scale), _if_present(work, x, chance)
    return sum_r, sum_w, _plus(sum_wr, -half, sum_w)


@body
def _moments(work: Plane, lane: int, first: int, end: int, flat: Line, mean: Lanes) -> Powers:
    """Sums of the squares about `mean`, and then of u^2, u^3 and u^4."""
    own = m2 = m3 = m4 = constant(work, 0)
    for row in range(first, end):
        x = load(work, row, lane)
        u, gap = _place(work, x, flat.centre, flat.scale), _place(work, x, mean, flat.scale)
        square = u * u
        own, m2, m3, m4 = own + gap * gap, m2 + square, m3 + square * u, m4 + square * square
    return own, m2, m3, m4


@body
def _guess(
    work: Plane, sums: Powers, scale: Lanes, x0: Sample, x1: Sample, floor: Lanes
) -> tuple[Lanes, Lanes]:
    """A height and a slope: one step from a flat line, corrected for the sigmoid's next terms.

    About the test sample's share p, it is ``p + pq (z + (1/2 - p) z^2 + (1/6 - pq) z^3)``.
    """
    half, one, size = constant(work, 0.5), constant(work, 1), x0.size + x1.size
    m2, m3, m4, share = sums[1] / size, sums[2] / size, sums[3] / size, x1.size / size
    slope = (x1.mean - x0.mean) * scale / (m2 + floor)
    bend = (half - share) * slope
    twist = (constant(work, 1 / 6) - share * (one - share)) * slope * slope
    height = -slope * (bend * m2 + twist * m3)
    excess = (bend * m3 + twist * m4 - (bend + bend) * bend * m2 * m2) / (m2 + floor)
    return _within(height, one), slope - slope * _within(excess, half)


@body
def _step(
    work: Plane,
    r: Powers,
    w: Powers,
    k: Powers,
    shift: Lanes,
    slope: Lanes,
    ridge: Lanes,
    tolerance: Lanes,
) -> tuple[Lanes, Lanes, Lanes]:
    """The next rise and turn about ``u = shift``; and a size to hold against the tolerance."""
    zero, one, tiny = constant(work, 0), constant(work, 1), constant(work, TINY)
    weight = maximum(w[0], tiny)
    curvature = maximum(w[2] - shift * w[1] + ridge, w[2] * tolerance + tiny)
    rise, turn = r[0] / weight, (r[1] - ridge * slope - shift * r[0]) / curvature
    bent = _times_line(_times_line(k, rise - turn * shift, turn), rise - turn * shift, turn)
    extra_rise, extra_turn = bent[0] / weight, (bent[1] - shift * bent[0]) / curvature
    size = abs(rise) + abs(turn) / (one + abs(slope))
    error = abs(extra_rise) + abs(extra_turn) / (one + abs(slope))  # of Newton's step alone
    doubled = error + error  # if that is over the step, the third derivative is no guide
    brake = minimum(constant(work, LONGEST_STEP) / size, one)
    # The corrected step leaves about the cube of its size, so it may be longer, if `error` agrees.
    return (
        (rise - where_less(doubled, size, extra_rise, zero)) * brake,
        (turn - where_less(doubled, size, extra_turn, zero)) * brake,
        minimum(size, size * constant(work, 1 / 8) + error * constant(work, 16)),
    )


@body
def _climb(
    work: Plane,
    lane: int,
    split: int,
    end: int,
    start: Line,
    x0: Sample,
    odds: Lanes,
    ridge: Lanes,
    tolerance: Lanes,
    live: Lanes,
) -> tuple[Line, Lanes]:
    """From `start`, in the lanes where `live` is one: the best line, and its *stretch*.

    That is the sum of squares about x0's mean under the fitted g0, less x0's own. `rise` and `turn`
    are the step being tried, in height and in slope, and `change` is what it does to the stretch.
    """
    zero, half, one = constant(work, 0), constant(work, 0.5), constant(work, 1)
    centre, scale, height, slope = start
    rise = turn = stretch = change = zero
    for _ in range(MOST_STEPS):
        if not any_less(zero, live):
            break
        a, b = height + rise, slope + turn
        # Mirrored for the reference, so that r is the small chance of the wrong label in both.
        r0, w0, k0 = _misfit(work, lane, 0, split, Line(centre, scale, -a, -b), one / odds)
        r1, w1, k1 = _misfit(work, lane, split, end, Line(centre, scale, a, b), odds)
        r, w, k = _plus(r1, -one, r0), _plus(w1, one, w0), _plus(k1, -one, k0)
        climbing = where_less(r[0] * rise + (r[1] - ridge * b) * turn, zero, zero, one)
        accepted = live * where_less(abs(rise) + abs(turn), one, one, climbing)

        # About the weighted mean the Hessian is diagonal.
        moved = centre + w[1] / maximum(w[0], constant(work, TINY)) / scale
        shift = (moved - centre) * scale
        next_rise, next_turn, left = _step(work, r, w, k, shift, b, ridge, tolerance)
        # At the top r sums to zero, and r u to `ridge` times the slope.
        lever = (centre - x0.mean) * scale * (ridge + ridge)
        eased = _times_line(w, next_rise - next_turn * shift, next_turn)
        next_change = lever * next_turn - eased[2]

        backed = one - half * live  # a step that was refused is halved
        centre = where_less(zero, accepted, moved, centre)
        height = where_less(zero, accepted, a + b * shift, height)
        slope = where_less(zero, accepted, b, slope)
        stretch = where_less(zero, accepted, r[2] + lever * b, stretch)
        rise = where_less(zero, accepted, next_rise, rise * backed)
        turn = where_less(zero, accepted, next_turn, turn * backed)
        change = where_less(zero, accepted, next_change, change * backed)
        left = where_less(zero, accepted, left, abs(rise) + abs(turn) / (one + abs(slope)))
        live = where_less(tolerance, left, live, zero)
    return Line(centre, scale, height + rise, slope + turn), stretch + change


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
) -> tuple[Line, Lanes]:
    """The line and chi2. Both are infinite where ``tau = 0`` and the samples are separated."""
    zero, one, infinity = constant(work, 0), constant(work, 1), constant(work, math.inf)
    size, shift = x0.size + x1.size, x1.mean - x0.mean
    width = maximum(x0.most, x1.most) - minimum(x0.least, x1.least) + tau
    scale = where_less(zero, width, one / width, one)
    flat = Line(x0.mean + shift * x1.size / size, scale, zero, zero)
    floor = tau * scale * tau * scale
    sums = _moments(work, lane, 0, split, flat, x0.mean)
    both = _plus(sums, one, _moments(work, lane, split, end, flat, x1.mean))
    height, first = _guess(work, both, scale, x0, x1, floor)
    first = where_less(zero, width, first, zero)

    below, above = minimum(x0.most, x1.most), maximum(x0.least, x1.least)
    overlap = where_less(x1.least, x0.most, where_less(x0.least, x1.most, one, zero), zero)
    bounded = where_less(constant(work, LEAST_FLOOR), floor, one, overlap)
    live = where_less(zero, abs(first), bounded, zero)
    ridge = _harmonic_size(x0, x1) * floor
    start = Line(flat.centre, scale, where_less(zero, live, height, zero), first)
    line, stretch = _climb(
        work, lane, split, end, start, x0, x1.size / x0.size, ridge, tolerance, live
    )
    drift = ridge * line.slope / x0.size  # of the fitted g0's mean, from x0's
    variance = abs((sums[0] + stretch) / x0.size - drift * drift)
    chi2 = _harmonic_size(x0, x1) * line.slope * line.slope * variance

    endless = where_less(bounded, one, abs(first), zero)
    line = Line(
        where_less(zero, endless, (below + above) * constant(work, 0.5), line.centre),
        scale,
        line.height,
        where_less(zero, endless, first * infinity, line.slope),
    )
    return line, where_less(zero, endless, infinity, chi2)


@body
def _harmonic_size(x0: Sample, x1: Sample) -> Lanes:
    return x0.size * x1.size / (x0.size + x1.size)


@body
def divergence(line: Line, x0: Sample, x1: Sample) -> Lanes:
    return _harmonic_size(x0, x1) * line.slope * (line.scale * (x1.mean - x0.mean))


@body
def fit_pair(
    work: Plane, lane: int, split: int, tau: Lanes, tolerance: Lanes, out: Plane, col: int
) -> None:
    """Write alpha, beta, chi2 and the divergence down column `col` of `out`."""
    zero, end = constant(work, 0), work.shape[0]
    x0, x1 = describe(work, lane, 0, split), describe(work, lane, split, end)
    line, chi2 = fit_line(work, lane, split, end, x0, x1, tau, tolerance)
    unless_empty = where_less(zero, x0.size * x1.size, zero, constant(work, math.nan))
    beta = line.slope * line.scale
    alpha = line.height - where_less(zero, abs(line.centre), beta * line.centre, zero)
    store_inside(out, 0, col, alpha + unless_empty)
    store_inside(out, 1, col, beta + unless_empty)
    store_inside(out, 2, col, chi2 + unless_empty)
    store_inside(out, 3, col, divergence(line, x0, x1) + unless_empty)
