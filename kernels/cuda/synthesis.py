"""Synthesis on a GPU: a thread block iterates one tile in shared memory, as its halo wears away."""

from __future__ import annotations

from types import NotImplementedType

from ...arrays import Array, empty
from ...stencil import Order, Stencil
from ...window import Window
from ..lanes import Plane, store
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
from .target import cuda, kernel, pieces

_THREADS = 256
_ROWS, _COLS = 48, 64  # two such tiles of float64 are all the shared memory that a block may have
_BOTH = 2 * _ROWS
_ROW_GROUPS = 8
_HALO = 8


@kernel(block=(_THREADS, 1))
def _uniform_noise(out: Plane, job: NoiseJob) -> None:
    across = pieces(out.shape[1], _THREADS)
    col = cuda.blockIdx.x % across * _THREADS + cuda.threadIdx.x
    if col < out.shape[1]:
        uniform_to(out, job, cuda.blockIdx.x // across, col)


@kernel(block=(_COLS, _ROW_GROUPS))
def _arch_sweep(
    noise: Plane, variance: Plane, table: Plane, order: Order, sweep: Sweep, out: Plane
) -> None:
    fields = cuda.shared.array((_BOTH, _COLS), noise.dtype)  # iterates take turns in its halves
    halo_rows, halo_cols = sweep.iterations * order.down, sweep.iterations * order.across
    across = pieces(out.shape[1], _COLS - 2 * halo_cols)
    top = cuda.blockIdx.x // across * (_ROWS - 2 * halo_rows) - halo_rows
    lane = cuda.threadIdx.x
    col = cuda.blockIdx.x % across * (_COLS - 2 * halo_cols) - halo_cols + lane

    for row in range(cuda.threadIdx.y, _ROWS, _ROW_GROUPS):
        begun = first_variance(variance, table, sweep, top + row, col)
        store(fields, row, lane, begun * squared_noise(noise, top + row, col))
    for level in range(1, sweep.iterations + 1):
        cuda.syncthreads()
        target = level % 2 * _ROWS
        worn_rows, worn_cols = level * order.down, level * order.across
        if worn_cols <= lane < _COLS - worn_cols:
            for row in range(worn_rows + cuda.threadIdx.y, _ROWS - worn_rows, _ROW_GROUPS):
                result = around(fields, table, order, _ROWS - target + row, lane)
                if level == sweep.iterations:
                    write_result(out, noise, sweep, top + row, col, result)
                else:
                    store(fields, target + row, lane, result * squared_noise(noise, top + row, col))


def uniform_noise(like: Array, window: Window, key: tuple[int, int]) -> Array:
    out = empty(window.shape, like)
    blocks = window.rows * pieces(window.cols, _THREADS)
    _uniform_noise(blocks, out, NoiseJob(window.top, window.left, *key))
    return out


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
