"""Synthesis on a GPU: a thread block iterates one tile in shared memory, as its halo wears away.

A thread owns eight pixels of a column, whose stencils share most of their loads. It keeps their
noise in registers, so global memory is touched only at the start and the end.
"""

from __future__ import annotations

from types import NotImplementedType

from ...core.arrays import Array, empty
from ...core.stencil import Order, Stencil
from ..lanes import Lanes, Plane, body, load, store
from ..stencils import around
from ..synthesis import Sweep, first_variance, most_iterations, squared_noise, sweeps, write_result
from .target import cuda, kernel, pieces

_ROWS, _COLS = 80, 64  # with more threads, float64 would run out of registers
_OWNED = 8
_GROUPS = _ROWS // _OWNED
_HALO = 8


@body
def _squares(noise: Plane, row: int, col: int) -> tuple[Lanes, ...]:
    def at(down: int) -> Lanes:
        return squared_noise(noise, row + down, col)

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def _variances(tile: Plane, table: Plane, order: Order, row: int, col: int) -> tuple[Lanes, ...]:
    def at(down: int) -> Lanes:
        return around(tile, table, order, row + down, col)

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@kernel(block=(_COLS, _GROUPS))
def _arch_sweep(
    noise: Plane, variance: Plane, table: Plane, order: Order, sweep: Sweep, out: Plane
) -> None:
    tile = cuda.shared.array((_ROWS, _COLS), noise.dtype)
    halo_rows, halo_cols = sweep.iterations * order.down, sweep.iterations * order.across
    across = pieces(out.shape[1], _COLS - 2 * halo_cols)
    top = cuda.blockIdx.x // across * (_ROWS - 2 * halo_rows) - halo_rows
    left = cuda.blockIdx.x % across * (_COLS - 2 * halo_cols) - halo_cols
    lane = cuda.threadIdx.x
    for row in range(cuda.threadIdx.y, _ROWS, _GROUPS):
        begun = first_variance(variance, table, sweep, top + row, left + lane)
        store(tile, row, lane, begun * squared_noise(noise, top + row, left + lane))

    # Threads at the tile's rim move inwards, where they repeat their neighbours' work.
    first = min(max(cuda.threadIdx.y * _OWNED, order.down), _ROWS - order.down - _OWNED)
    col = min(max(lane, order.across), _COLS - order.across - 1)
    squares = _squares(noise, top + first, left + col)
    for to_come in range(sweep.iterations - 1, -1, -1):
        cuda.syncthreads()
        if order.across == order.down == 1:  # constant bounds let the lags unroll
            variances = _variances(tile, table, Order(1, 1), first, col)
        else:
            variances = _variances(tile, table, order, first, col)
        cuda.syncthreads()
        for down in range(_OWNED):
            value = variances[down]
            store(tile, first + down, col, value * squares[down] if to_come else value)
    cuda.syncthreads()
    if halo_cols <= lane < _COLS - halo_cols:
        for row in range(halo_rows + cuda.threadIdx.y, _ROWS - halo_rows, _GROUPS):
            write_result(out, noise, sweep, top + row, left + lane, load(tile, row, lane))


def arch_iterations(
    noise: Array, variance: Array | None, stencil: Stencil, count: int, finish: bool
) -> Array | NotImplementedType:
    order = stencil.order
    if not (most := most_iterations(order, _HALO)):
        return NotImplemented
    state = noise if variance is None else variance
    for sweep in sweeps(count, most, variance is not None, finish):
        out = empty(noise.shape, noise)
        down = pieces(out.shape[0], _ROWS - 2 * sweep.iterations * order.down)
        across = pieces(out.shape[1], _COLS - 2 * sweep.iterations * order.across)
        _arch_sweep(down * across, noise, state, stencil.beside(noise), order, sweep, out)
        state = out
    return state
