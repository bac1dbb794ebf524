"""Linearised ADMM for total variation: the bodies. `gpuanom.ops.tv` has the mathematics.

An iteration has two halves. Each channel of a pixel steps its duals and forms a right-hand side, in
`dual_step`. Then the pixel mixes its channels' right-hand sides into a new primal. The schedules
differ in where they keep a pixel, and in how they learn the pull of the edges above and left of it.
"""

from __future__ import annotations

from typing import NamedTuple

from ..core.arrays import Array
from .elementary import clamped
from .lanes import (
    Lanes,
    Plane,
    body,
    broadcast,
    constant,
    load,
    load_inside,
    minimum,
    store,
)

Links = tuple[Lanes, Lanes, Lanes, Lanes]  # one or zero, on the edges up, down, left and right
Trio = tuple[int, int, int]

_RELAXATION = 1.8
_TINY = 1e-16  # an idle positivity dual would decay through the denormal numbers, which are slow

PRIMAL, DOWN, ACROSS, POSITIVITY, LINEAR = range(5)  # the parts of a state, and then ``2 A'y``


class StepSizes(NamedTuple):
    """The constants of an iteration, in every lane."""

    tv: Lanes
    positivity: Lanes
    inertia: Lanes
    relaxation: Lanes
    ceiling: Lanes  # of the positivity dual


class Pixel(NamedTuple):
    """One channel of a pixel. Its TV duals are those of the edges below it and on its right."""

    primal: Lanes
    down: Lanes
    across: Lanes
    positivity: Lanes
    linear: Lanes


class DualStep(NamedTuple):
    """A pixel's new duals, and what they ask of the primal."""

    down: Lanes
    across: Lanes
    positivity: Lanes
    side: Lanes  # the right-hand side, from which the pulls from above and the left are yet to go
    pull_down: Lanes  # on the pixel below
    pull_across: Lanes


def stacked(*arrays: Array) -> list[Plane]:
    """Each array as one plane, with its parts and channels one below another."""
    return [array.reshape(-1, array.shape[-1]) for array in arrays]


@body
def step_sizes(steps: Plane) -> StepSizes:
    """Read a row of `gpuanom.ops.tv.step_table`."""
    return StepSizes(
        broadcast(steps, 0, 0),
        broadcast(steps, 0, 1),
        broadcast(steps, 0, 2),
        constant(steps, _RELAXATION),
        constant(steps, -_TINY),
    )


@body
def tv_dual(dual: Lanes, start: Lanes, end: Lanes, bound: Lanes, sizes: StepSizes) -> Lanes:
    return clamped(dual + sizes.tv * (end - start), bound)


@body
def positivity_dual(dual: Lanes, primal: Lanes, ceiling: Lanes, sizes: StepSizes) -> Lanes:
    return minimum(dual + sizes.positivity * primal, ceiling)


@body
def _extrapolated(old: Lanes, new: Lanes) -> Lanes:
    return new + (new - old)


@body
def relaxed(old: Lanes, new: Lanes, sizes: StepSizes) -> Lanes:
    """Over-relaxation: a variable moves past its new value."""
    return old + sizes.relaxation * (new - old)


@body
def edge_pull(dual: Lanes, start: Lanes, end: Lanes, bound: Lanes, sizes: StepSizes) -> Lanes:
    """The pull that `dual_step` gives for an edge, for a pixel that cannot be handed it."""
    return _extrapolated(dual, tv_dual(dual, start, end, bound, sizes))


@body
def dual_step(
    pixel: Pixel, below: Lanes, right: Lanes, bounds: tuple[Lanes, Lanes], sizes: StepSizes
) -> DualStep:
    """Step ``p = clip(p + sigma D B)`` and ``q = min(q + s B, 0)``, for one channel of a pixel.

    `below` and `right` are its neighbours' primals. `bounds` are the channel's limit on those two
    edges, or zero where there is no link. There the neighbour may be any finite number.
    """
    down = tv_dual(pixel.down, pixel.primal, below, bounds[0], sizes)
    across = tv_dual(pixel.across, pixel.primal, right, bounds[1], sizes)
    positivity = positivity_dual(pixel.positivity, pixel.primal, sizes.ceiling, sizes)
    pull_down = _extrapolated(pixel.down, down)
    pull_across = _extrapolated(pixel.across, across)
    side = sizes.inertia * pixel.primal + pixel.linear - _extrapolated(pixel.positivity, positivity)
    return DualStep(
        relaxed(pixel.down, down, sizes),
        relaxed(pixel.across, across, sizes),
        relaxed(pixel.positivity, positivity, sizes),
        side + pull_down + pull_across,
        pull_down,
        pull_across,
    )


@body
def trio_from(first: int, channels: int) -> Trio:
    """Three channels from `first`. The last one repeats, where there are fewer."""
    return first, min(first + 1, channels - 1), min(first + 2, channels - 1)


@body
def three_products(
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
def update_primals(
    mix: Plane,
    sides: Plane,
    lane: int,
    sizes: StepSizes,
    source: Plane,
    target: Plane,
    place: tuple[int, int, int],
) -> None:
    """Move a pixel's primals towards `mix` times its column of `sides`.

    `place` is its first channel's row, the rows from one channel to the next, and its column, in
    both `source` and `target`, which may be one plane.
    """
    row, pitch, col = place
    for first in range(0, len(mix), 3):
        trio = trio_from(first, len(mix))
        rows = row + trio[0] * pitch, row + trio[1] * pitch, row + trio[2] * pitch
        new = three_products(mix, trio, sides, 0, lane)
        old = load(source, rows[0], col), load(source, rows[1], col), load(source, rows[2], col)
        store(target, rows[0], col, relaxed(old[0], new[0], sizes))
        store(target, rows[1], col, relaxed(old[1], new[1], sizes))
        store(target, rows[2], col, relaxed(old[2], new[2], sizes))


@body
def links_at(links: Plane, row: int, col: int) -> Links:
    across = len(links) // 2 + row
    up, left = load_inside(links, row - 1, col), load_inside(links, across, col - 1)
    return up, load_inside(links, row, col), left, load_inside(links, across, col)
