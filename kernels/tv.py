"""Linearised ADMM for total variation: the bodies. `gpuanom.ops.tv` has the mathematics.

A pixel works out the flux on all four of its edges, so an iteration is one pass with no barrier.
"""

from __future__ import annotations

from typing import NamedTuple

from ..core.arrays import Array
from .lanes import (
    Lanes,
    Plane,
    body,
    broadcast,
    constant,
    load,
    load_inside,
    maximum,
    minimum,
    store,
    store_inside,
)

Links = tuple[Lanes, Lanes, Lanes, Lanes]  # one or zero, on the edges up, down, left and right
Trio = tuple[int, int, int]

_RELAXATION = 1.8
_TINY = 1e-16  # an idle support would decay through the denormal numbers, which are slow

SIGMA, SUPPORT, INERTIA = range(3)  # the columns of `steps`

# The first rows of the gap's line buffer. Each channel then has two: its level and its force.
SLACK, VARIATION, GAP_LINES = 0, 1, 2


class Site(NamedTuple):
    """Where an update finds its pixel, in planes that stack every part and channel.

    Rows are those of the first channel of the first part. A neighbour that does not exist may be
    any finite place, since its link is zero.
    """

    above: int
    row: int
    below: int
    left: int
    col: int
    right: int
    linear_row: int
    target_row: int
    pitch: int  # rows from one channel to the next


def stacked(*arrays: Array) -> list[Plane]:
    """Each array as one plane, with its parts and channels one below another."""
    return [array.reshape(-1, array.shape[-1]) for array in arrays]


@body
def _flux(dual: Lanes, start: Lanes, end: Lanes, sigma: Lanes, limit: Lanes) -> Lanes:
    return maximum(minimum(dual + sigma * (end - start), limit), -limit)


@body
def _support(dual: Lanes, level: Lanes, steps: Plane, most: float) -> Lanes:
    return minimum(dual + broadcast(steps, 0, SUPPORT) * level, constant(steps, most))


@body
def _trio(first: int, channels: int) -> Trio:
    """Three channels from `first`. The last one repeats, where there are fewer."""
    return first, min(first + 1, channels - 1), min(first + 2, channels - 1)


@body
def _three_products(
    matrix: Plane, rows: Trio, lines: Plane, first: int, lane: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Three rows of `matrix` times the column of `lines` from `first`. They share each load."""
    a = b = c = constant(lines, 0)
    for index in range(matrix.shape[1]):
        value = load(lines, first + index, lane)
        a = a + broadcast(matrix, rows[0], index) * value
        b = b + broadcast(matrix, rows[1], index) * value
        c = c + broadcast(matrix, rows[2], index) * value
    return a, b, c


@body
def update(
    state: Plane,
    linear: Plane,
    limits: Plane,
    mix: Plane,
    steps: Plane,
    links: Links,
    site: Site,
    lines: Plane,
    lane: int,
    target: Plane,
) -> None:
    """One iteration of every channel. The target may be the row above, which is then spent."""
    channels, col = mix.shape[0], site.col
    has_up, has_down, has_left, has_right = links
    part, two = channels * site.pitch, constant(state, 2)
    relaxation = constant(state, _RELAXATION)
    sigma, inertia = broadcast(steps, 0, SIGMA), broadcast(steps, 0, INERTIA)
    for channel in range(channels):
        shift, limit = channel * site.pitch, broadcast(limits, 0, channel)
        above, row, out = site.above + shift, site.row + shift, site.target_row + shift
        level = load(state, row, col)
        old_up, old_down = load(state, above + part, col), load(state, row + part, col)
        old_left = load(state, row + 2 * part, site.left)
        old_right = load(state, row + 2 * part, col)
        old_support = load(state, row + 3 * part, col)
        up = _flux(old_up, load(state, above, col), level, sigma, limit)
        down = _flux(old_down, level, load(state, site.below + shift, col), sigma, limit)
        left = _flux(old_left, load(state, row, site.left), level, sigma, limit)
        right = _flux(old_right, level, load(state, row, site.right), sigma, limit)
        more_down, more_right = has_down * down - old_down, has_right * right - old_right
        more_support = _support(old_support, level, steps, -_TINY) - old_support

        # Each dual pushes with twice its new value less its old one.
        push = inertia * level + load(linear, site.linear_row + shift, col)
        push = push - has_up * (up - old_up + up) - has_left * (left - old_left + left)
        outflow, more = old_down + old_right - old_support, more_down + more_right - more_support
        store(lines, channel, lane, push + outflow + two * more)
        store(target, out + part, col, old_down + relaxation * more_down)
        store(target, out + 2 * part, col, old_right + relaxation * more_right)
        store(target, out + 3 * part, col, old_support + relaxation * more_support)

    def settle(channel: int, level: Lanes) -> None:
        old = load(state, site.row + channel * site.pitch, col)
        store(target, site.target_row + channel * site.pitch, col, old + relaxation * (level - old))

    for first in range(0, channels, 3):
        trio = _trio(first, channels)
        levels = _three_products(mix, trio, lines, 0, lane)
        settle(trio[0], levels[0])
        settle(trio[1], levels[1])
        settle(trio[2], levels[2])


@body
def links_at(links: Plane, row: int, col: int) -> Links:
    across = len(links) // 2 + row
    up, left = load_inside(links, row - 1, col), load_inside(links, across, col - 1)
    return up, load_inside(links, row, col), left, load_inside(links, across, col)


@body
def gap_of_channel(
    state: Plane,
    limits: Plane,
    steps: Plane,
    links: Links,
    channel: int,
    row: int,
    col: int,
    lines: Plane,
    lane: int,
) -> None:
    """Add a channel's own terms to `lines`, and leave there what `gap_of_pixel` mixes."""
    channels, zero = limits.shape[1], constant(state, 0)
    has_up, has_down, has_left, has_right = links
    part, limit = state.shape[0] // 4, broadcast(limits, 0, channel)
    level, sigma = load_inside(state, row, col), broadcast(steps, 0, SIGMA)
    below, beside = load_inside(state, row + 1, col), load_inside(state, row, col + 1)

    def flux(link: Lanes, dual_row: int, dual_col: int, start: Lanes, end: Lanes) -> Lanes:
        return link * _flux(load_inside(state, dual_row, dual_col), start, end, sigma, limit)

    up = flux(has_up, row - 1 + part, col, load_inside(state, row - 1, col), level)
    down = flux(has_down, row + part, col, level, below)
    left = flux(has_left, row + 2 * part, col - 1, load_inside(state, row, col - 1), level)
    right = flux(has_right, row + 2 * part, col, level, beside)
    support = _support(load_inside(state, row + 3 * part, col), level, steps, 0.0)

    feasible = maximum(level, zero)
    fall, step = maximum(below, zero) - feasible, maximum(beside, zero) - feasible
    variation = limit * (has_down * abs(fall) + has_right * abs(step))
    slack = variation - down * fall - right * step - support * feasible
    if channel:
        slack = slack + load(lines, SLACK, lane)
        variation = variation + load(lines, VARIATION, lane)
    store(lines, SLACK, lane, slack)
    store(lines, VARIATION, lane, variation)
    store(lines, GAP_LINES + channel, lane, feasible)
    store(lines, GAP_LINES + channels + channel, lane, up - down + left - right + support)


@body
def gap_of_pixel(
    observed: Plane,
    design: Plane,
    response: Plane,
    row: int,
    col: int,
    lines: Plane,
    lane: int,
    out: Plane,
) -> None:
    """Mix the channels in `lines`, and write the slack, the imbalance and the objective."""
    channels, rows = design.shape[0], out.shape[0] // 3
    imbalances, objective = constant(out, 0), load(lines, VARIATION, lane)
    for first in range(0, channels, 3):
        trio = _trio(first, channels)
        fitted = _three_products(design, trio, lines, GAP_LINES, lane)
        forced = _three_products(response, trio, lines, GAP_LINES + channels, lane)
        for index in range(min(3, channels - first)):
            residual = fitted[index] - load_inside(observed, (first + index) * rows + row, col)
            imbalance = residual + forced[index]
            imbalances = imbalances + imbalance * imbalance
            objective = objective + residual * residual
    store_inside(out, row, col, load(lines, SLACK, lane))
    store_inside(out, rows + row, col, imbalances)
    store_inside(out, 2 * rows + row, col, objective)
