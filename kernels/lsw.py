"""One level of the periodic undecimated wavelet transform, and of its adjoint: the bodies.

A row is filtered down into two `lines`, and then across. `gpuanom.ops.lsw` has the mathematics.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..arrays import Array, empty
from ..window import Shape
from .lanes import Lanes, Plane, body, broadcast, load_inside, store_inside

ByKind = tuple[int, int]  # for the low-pass filter, and the high-pass one

_LOW, _HIGH = 0, 1
_MOST_LANES = 64


class Level(NamedTuple):
    """Distances on a periodic plane. None is negative, or as long as its side."""

    down: int  # from one tap to the next
    across: int
    low_row: int  # from a detail's own pixel to its place in the transform, by kind of filter
    high_row: int
    low_col: int
    high_col: int


def plan_level(period: Shape, spacing: int, start: ByKind) -> Level:
    rows, cols = period
    starts = *(row % rows for row in start), *(col % cols for col in start)
    return Level(spacing % rows, spacing % cols, *starts)


def analyse(
    split: Callable[..., None], plane: Plane, taps: Plane, starts: Sequence[ByKind], power: Array
) -> Array:
    """Fill `power` level by level, with a target's kernel."""
    smoother = empty(plane.shape, plane), empty(plane.shape, plane)
    for index, start in enumerate(starts):
        level = plan_level(plane.shape, 2**index, start)
        split(plane, taps, level, smoother[index % 2], power, index)
        plane = smoother[index % 2]
    return power


@body
def _onward(index: int, step: int, period: int) -> int:
    return index + step if index + step < period else index + step - period


@body
def _load_wrapped(plane: Plane, row: int, col: int) -> Lanes:
    value = load_inside(plane, row, col)
    if col + _MOST_LANES > plane.shape[1]:
        value = value + load_inside(plane, row, col - plane.shape[1])
    return value


@body
def _filtered(
    plane: Plane, taps: Plane, kind: int, row: int, col: int, down: int, across: int
) -> Lanes:
    first = _load_wrapped(plane, row, col)
    total = broadcast(taps, kind, 0) * first
    for tap in range(1, taps.shape[1]):
        row, col = _onward(row, down, plane.shape[0]), _onward(col, across, plane.shape[1])
        total = total + broadcast(taps, kind, tap) * (_load_wrapped(plane, row, col) - first)
    return total


@body
def split_down(smooth: Plane, taps: Plane, level: Level, row: int, col: int, lines: Plane) -> None:
    for kind in range(2):
        store_inside(lines, kind, col, _filtered(smooth, taps, kind, row, col, level.down, 0))


@body
def split_across(
    lines: Plane,
    taps: Plane,
    level: Level,
    row: int,
    col: int,
    smoother: Plane,
    power: Array,
    index: int,
) -> None:
    """Fill level `index` of `power`, whose planes may be smaller than the period."""
    rows, cols = smoother.shape

    def square(direction: int, down: int, top: int, across: int, left: int) -> None:
        detail = _filtered(lines, taps, across, down, _onward(col, left, cols), 0, level.across)
        channel = power[direction * (len(power) // 3) + index]
        store_inside(channel, _onward(row, rows - top, rows), col, detail * detail)

    store_inside(smoother, row, col, _filtered(lines, taps, _LOW, _LOW, col, 0, level.across))
    square(0, _HIGH, level.high_row, _LOW, level.low_col)
    square(1, _LOW, level.low_row, _HIGH, level.high_col)
    square(2, _HIGH, level.high_row, _HIGH, level.high_col)


@body
def merge_down(
    smooth: Plane, details: Array, taps: Plane, level: Level, row: int, col: int, lines: Plane
) -> None:
    rows, cols = smooth.shape

    def spread(plane: Plane, kind: int, top: int, left: int) -> Lanes:
        at_row, at_col = _onward(row, top, rows), _onward(col, left, cols)
        return _filtered(plane, taps, kind, at_row, at_col, level.down, 0)

    horizontal = spread(details[0], _HIGH, level.high_row, level.low_col)
    vertical = spread(details[1], _LOW, level.low_row, level.high_col)
    diagonal = spread(details[2], _HIGH, level.high_row, level.high_col)
    store_inside(lines, _LOW, col, spread(smooth, _LOW, 0, 0) + horizontal)
    store_inside(lines, _HIGH, col, vertical + diagonal)


@body
def merge_across(lines: Plane, taps: Plane, level: Level, row: int, col: int, out: Plane) -> None:
    low = _filtered(lines, taps, _LOW, _LOW, col, 0, level.across)
    store_inside(out, row, col, low + _filtered(lines, taps, _HIGH, _HIGH, col, 0, level.across))
