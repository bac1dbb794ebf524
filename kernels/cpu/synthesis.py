"""Synthesis on the CPU: every iteration follows the one before it down a strip, in the cache."""

from __future__ import annotations

from types import NotImplementedType

from ...arrays import Array, empty
from ...stencil import Order, Stencil
from ...window import Window
from ..lanes import Plane, constant, load, store
from ..stencils import around
from ..synthesis import (
    NoiseJob,
    Sweep,
    first_square,
    most_iterations,
    squared_noise,
    sweeps,
    uniform_to,
    write_result,
)
from .target import inlined, kernel, with_dense_rows
from .vectors import lane_count, prefetch, scratch

_HALO = 16  # also the padding that keeps a strip's vectors on cache lines
_STRIP = 384  # columns, with their halo
_STEP = _STRIP - 2 * _HALO
_BAND = 256
_ROWS_AT_ONCE = 8


@kernel()
def _uniform_noise(out: Plane, job: NoiseJob) -> None:
    for row in range(out.shape[0]):
        for col in range(out.shape[1]):
            uniform_to(out, job, row, col)


@inlined
def _iterate(
    field: Plane, source: int, squares: Plane, row: int, table: Plane, order: Order
) -> None:
    """Put a row's next iterate over the last row that its neighbours no longer need."""
    for col in range(0, _STRIP, lane_count(field)):
        variance = around(field, table, order, source, _HALO + col)
        store(field, source - order.down - 1, _HALO + col, variance * load(squares, row, col))


@kernel(registers=4)
def _arch_sweep(
    noise: Plane, variance: Plane, table: Plane, order: Order, sweep: Sweep, out: Plane
) -> None:
    lanes, last = lane_count(noise), sweep.iterations
    reach, climb = last * order.down, order.down + 1
    squares = scratch(noise, _BAND + 2 * reach, _STRIP)
    # All iterates share this buffer. Each lies `climb` rows above the one before.
    field = scratch(noise, _BAND + 2 * reach + last * climb, _STRIP + lanes + 2 * _HALO)
    for row in range(field.shape[0]):
        for col in range(0, _STRIP + 2 * _HALO, lanes):
            store(field, row, col, constant(noise, 0))

    for top in range(-reach, out.shape[0] - reach, _BAND):
        height = min(_BAND, out.shape[0] - reach - top) + 2 * reach
        for left in range(-_HALO, out.shape[1] - _HALO, _STEP):
            strip = out[:, : left + _HALO + _STEP]
            for first in range(0, height, _ROWS_AT_ONCE):
                stop = min(first + _ROWS_AT_ONCE, height)
                for row in range(first, stop):
                    for col in range(0, _STRIP, lanes):
                        squared = squared_noise(noise, top + row, left + col)
                        store(squares, row, col, squared)
                        start = first_square(squared, variance, sweep, top + row, left + col)
                        store(field, row + last * climb, _HALO + col, start)
                for level in range(1, last + 1):
                    behind, source = level * order.down, (last + 1 - level) * climb
                    for row in range(max(first - behind, behind), stop - behind):
                        if level == last:
                            for col in range(_HALO, _HALO + _STEP, lanes):
                                result = around(field, table, order, source + row, _HALO + col)
                                write_result(strip, noise, sweep, top + row, left + col, result)
                        elif order.across == order.down == 1:  # constant bounds unroll the lags
                            _iterate(field, source + row, squares, row, table, Order(1, 1))
                        else:
                            _iterate(field, source + row, squares, row, table, order)
                        # Arithmetic hides the wait for the rows that come next.
                        for col in range((level - 1) * 32, min(level * 32, _STRIP), 16):
                            prefetch(noise, top + row + behind + _ROWS_AT_ONCE, left + col)
                            prefetch(out, top + row + behind - reach, left + col)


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
