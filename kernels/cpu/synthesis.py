"""Synthesis on the CPU: every iteration follows the one before it down a strip, in the cache."""

from __future__ import annotations

from types import NotImplementedType

from ...arrays import Array, empty
from ...stencil import Order, Stencil
from ...window import Window
from ..lanes import Lanes, Plane, constant, load, store, store_inside
from ..stencils import around
from ..synthesis import (
    NoiseJob,
    Sweep,
    first_variance,
    most_iterations,
    squared_noise,
    sweeps,
    uniform_to,
    write_result,
)
from .target import inlined, kernel, with_dense_rows
from .vectors import lane_count, scratch

_HALO = 16  # also the padding that keeps a strip's vectors on cache lines
_STRIP = 384  # columns, with their halo
_STEP = _STRIP - 2 * _HALO
_BAND = 96  # rows between scrolls; few enough for the buffers to stay in the cache
_ROWS = 8


@kernel()
def _uniform_noise(out: Plane, job: NoiseJob) -> None:
    for row in range(out.shape[0]):
        for col in range(out.shape[1]):
            uniform_to(out, job, row, col)


@inlined
def _next_rows(
    field: Plane, source: int, squares: Plane, row: int, col: int, table: Plane, order: Order
) -> tuple[Lanes, ...]:
    """Eight rows at once, which share most of their loads."""

    def iterate(down: int) -> Lanes:
        variance = around(field, table, order, source + down, _HALO + col)
        return variance * load(squares, row + down, col)

    return (
        iterate(0), iterate(1), iterate(2), iterate(3),
        iterate(4), iterate(5), iterate(6), iterate(7),
    )  # fmt: skip


@inlined
def _iterate(
    field: Plane, source: int, squares: Plane, row: int, table: Plane, order: Order
) -> None:
    """Put eight rows' next iterate over the old one, a vector behind what is still being read."""
    lanes, target = lane_count(field), source - order.down - 1
    waiting = _next_rows(field, source, squares, row, 0, table, order)
    for col in range(lanes, _STRIP, lanes):
        following = _next_rows(field, source, squares, row, col, table, order)
        for down in range(_ROWS):
            store(field, target + down, _HALO + col - lanes, waiting[down])
        waiting = following
    for down in range(_ROWS):
        store(field, target + down, _HALO + _STRIP - lanes, waiting[down])


@inlined
def _advance(
    field: Plane,
    squares: Plane,
    first: int,
    table: Plane,
    order: Order,
    sweep: Sweep,
    noise: Plane,
    top: int,
    left: int,
    out: Plane,
) -> None:
    """Bring each iterate down as far as the rows just read, from `first`, allow."""
    last, climb = sweep.iterations, order.down + 1
    for level in range(1, last + 1):
        behind, source = level * order.down, (last + 1 - level) * climb
        if first < 2 * behind:
            break
        at = first - behind
        if level < last:
            _iterate(field, source + at, squares, at, table, order)
        else:
            for row in range(max(at, behind + _ROWS), at + _ROWS):
                for col in range(_HALO, _HALO + _STEP, lane_count(field)):
                    result = around(field, table, order, source + row, _HALO + col)
                    write_result(out, noise, sweep, top + row, left + col, result)


@inlined
def _scroll(buffer: Plane, start: int, stop: int) -> None:
    """Move the rows that are still needed up by a band."""
    for row in range(start, stop):
        for col in range(0, buffer.shape[1], lane_count(buffer)):
            store(buffer, row - _BAND, col, load(buffer, row, col))


@kernel()
def _arch_sweep(
    noise: Plane, variance: Plane, table: Plane, order: Order, sweep: Sweep, out: Plane
) -> None:
    """Row 0 of the buffers is row `top` of the image. The first few rows are only slack."""
    lanes, reach = lane_count(noise), sweep.iterations * order.down
    # All iterates share one buffer, each a little above the one before.
    start = sweep.iterations * (order.down + 1)
    above = reach + _ROWS
    squares = scratch(noise, _BAND + 2 * above, _STRIP)
    field = scratch(noise, start + _BAND + 2 * above, _STRIP + 2 * _HALO)
    for row in range(len(field)):
        for col in range(0, _STRIP + 2 * _HALO, lanes):
            store(field, row, col, constant(noise, 0))
            store_inside(squares, row, col, constant(noise, 0))

    for left in range(-_HALO, out.shape[1] - _HALO, _STEP):
        strip, top, first = out[:, : left + _HALO + _STEP], -above, _ROWS
        while top + first < out.shape[0] + reach:
            if first >= _BAND + above + reach:
                _scroll(field, first - reach, start + first)
                _scroll(squares, first - reach, first)
                top, first = top + _BAND, first - _BAND
            for row in range(first, first + _ROWS):
                for col in range(0, _STRIP, lanes):
                    squared = squared_noise(noise, top + row, left + col)
                    store(squares, row, col, squared)
                    begun = first_variance(variance, table, sweep, top + row, left + col)
                    store(field, start + row, _HALO + col, squared * begun)
            if order.across == order.down == 1:  # constant bounds let the lags unroll
                _advance(field, squares, first, table, Order(1, 1), sweep, noise, top, left, strip)
            else:
                _advance(field, squares, first, table, order, sweep, noise, top, left, strip)
            first += _ROWS


def uniform_noise(like: Array, window: Window, key: tuple[int, int]) -> Array:
    out = empty(window.shape, like)
    _uniform_noise(out, NoiseJob(window.top, window.left, *key))
    return out


def arch_iterations(
    noise: Array, variance: Array | None, stencil: Stencil, count: int, finish: bool
) -> Array | NotImplementedType:
    if not (most := most_iterations(stencil.order, _HALO)):
        return NotImplemented
    noise = with_dense_rows(noise)
    state = noise if variance is None else with_dense_rows(variance)
    for sweep in sweeps(count, most, variance is not None, finish):
        out = empty(noise.shape, noise)
        _arch_sweep(noise, state, stencil.beside(noise), stencil.order, sweep, out)
        state = out
    return state
