"""The duality gap of the total-variation problem: the bodies. `gpuanom.ops.tv` defines it."""

from __future__ import annotations

from .lanes import (
    Lanes,
    Plane,
    body,
    constant,
    load,
    load_inside,
    maximum,
    store,
    store_inside,
)
from .tv import Links, StepSizes, positivity_dual, three_products, trio_from, tv_dual

# The first rows of the line buffer. Each channel then has two: its primal and its force.
_SLACK, _VARIATION, GAP_LINES = 0, 1, 2
GAP_SHARES = 4


@body
def gap_of_channel(
    state: Plane,
    limit: Lanes,
    sizes: StepSizes,
    links: Links,
    channel: int,
    row: int,
    col: int,
    lines: Plane,
    lane: int,
) -> None:
    """Add a channel's own terms to `lines`, and leave there what `gap_of_pixel` mixes.

    `row` is that of the channel's primal, in a state whose parts and channels are stacked.
    """
    channels = (len(lines) - GAP_LINES) // 2
    part = len(state) // 4
    zero = constant(state, 0)
    has_up, has_down, has_left, has_right = links
    primal = load_inside(state, row, col)
    below = load_inside(state, row + 1, col)
    beside = load_inside(state, row, col + 1)

    def dual(link: Lanes, dual_row: int, dual_col: int, start: Lanes, end: Lanes) -> Lanes:
        return link * tv_dual(load_inside(state, dual_row, dual_col), start, end, limit, sizes)

    up = dual(has_up, row - 1 + part, col, load_inside(state, row - 1, col), primal)
    down = dual(has_down, row + part, col, primal, below)
    left = dual(has_left, row + 2 * part, col - 1, load_inside(state, row, col - 1), primal)
    right = dual(has_right, row + 2 * part, col, primal, beside)
    positivity = positivity_dual(load_inside(state, row + 3 * part, col), primal, zero, sizes)

    feasible = maximum(primal, zero)
    fall = maximum(below, zero) - feasible
    step = maximum(beside, zero) - feasible
    variation = limit * (has_down * abs(fall) + has_right * abs(step))
    slack = variation - down * fall - right * step - positivity * feasible
    if channel:
        slack = slack + load(lines, _SLACK, lane)
        variation = variation + load(lines, _VARIATION, lane)
    store(lines, _SLACK, lane, slack)
    store(lines, _VARIATION, lane, variation)
    store(lines, GAP_LINES + channel, lane, feasible)
    store(lines, GAP_LINES + channels + channel, lane, up - down + left - right + positivity)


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
    """Mix the channels in `lines`, and write the slack, imbalance, objective and data's energy."""
    channels = len(design)
    forces = GAP_LINES + (len(lines) - GAP_LINES) // 2
    rows = len(out) // GAP_SHARES
    imbalances = energy = constant(out, 0)
    objective = load(lines, _VARIATION, lane)
    for first in range(0, channels, 3):
        trio = trio_from(first, channels)
        fitted = three_products(design, trio, lines, GAP_LINES, lane)
        forced = three_products(response, trio, lines, forces, lane)
        for index in range(min(3, channels - first)):
            datum = load_inside(observed, (first + index) * rows + row, col)
            residual = fitted[index] - datum
            imbalance = residual + forced[index]
            imbalances = imbalances + imbalance * imbalance
            objective = objective + residual * residual
            energy = energy + datum * datum
    store_inside(out, row, col, load(lines, _SLACK, lane))
    store_inside(out, rows + row, col, imbalances)
    store_inside(out, 2 * rows + row, col, objective)
    store_inside(out, 3 * rows + row, col, energy)
