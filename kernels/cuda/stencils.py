"""Stencils and wavelet levels on a GPU, with a thread for each output."""

from __future__ import annotations

from types import NotImplementedType

import numpy as np

from ...core.arrays import Array, empty
from ...core.stencil import SUM, Order, Stencil
from ...core.tables import Tables
from ..lanes import Plane, store
from ..stencils import in_form, stencil_at, subbands_to, whitened_at
from .pixels import BLOCK, COLS, ROWS, blocks_for, pixel_of
from .target import cuda, kernel, scalar_like

_FURTHEST = 8  # that a variance may reach in shared memory
_HELD_ROWS, _HELD_COLS = ROWS + 2 * _FURTHEST, COLS + 2 * _FURTHEST


@kernel(block=BLOCK)
def _stencil_sums(plane: Plane, table: Plane, order: Order, form: int, out: Plane) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    if row < out.shape[0] and col < out.shape[1]:
        total = stencil_at(plane, table, order, row, col)
        store(out, row, col, in_form(total, form, plane, order, row, col))


@kernel(block=BLOCK)
def _whitened(
    layer: Plane,
    ar_table: Plane,
    ar_order: Order,
    table: Plane,
    order: Order,
    floor: float,
    gap: float,
    out: Plane,
) -> None:
    """The residual never leaves shared memory."""
    residual = cuda.shared.array((_HELD_ROWS, _HELD_COLS), layer.dtype)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = pixel_of(out, cuda.blockIdx.x, 0, 0)
    rows, cols = min(out.shape[0] - top, ROWS), min(out.shape[1] - left, COLS)
    held_cols = cols + 2 * order.across
    for place in range(y * COLS + x, (rows + 2 * order.down) * held_cols, ROWS * COLS):
        row, col = place // held_cols, place % held_cols
        store(residual, row, col, stencil_at(layer, ar_table, ar_order, top + row, left + col))
    cuda.syncthreads()
    if y < rows and x < cols:
        store(out, top + y, left + x, whitened_at(residual, table, order, floor, gap, y, x))


@kernel(block=BLOCK)
def _subbands(plane: Plane, taps: Plane, spacing: int, out: Array) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    if row < out.shape[1] and col < out.shape[2]:
        subbands_to(out, plane, taps, spacing, row, col)


def stencil_sums(plane: Array, stencil: Stencil, form: int = SUM) -> Array:
    out = empty(stencil.output_shape(plane.shape), plane)
    _stencil_sums(blocks_for(out), plane, stencil.beside(plane), stencil.order, form, out)
    return out


def whitened(
    layer: Array, residual: Stencil, variance: Stencil, floor: float, gap: float
) -> Array | NotImplementedType:
    if max(variance.order) > _FURTHEST:
        return NotImplemented
    out = empty(variance.output_shape(residual.output_shape(layer.shape)), layer)
    stencils = residual.beside(layer), residual.order, variance.beside(layer), variance.order
    limits = scalar_like(layer, floor), scalar_like(layer, gap)
    _whitened(blocks_for(out), layer, *stencils, *limits, out)
    return out


def subbands(plane: Array, filters: Tables, spacing: int) -> Array:
    taps = filters.table(plane, np.asarray)
    lost = (taps.shape[1] - 1) * spacing
    out = empty((4, plane.shape[0] - lost, plane.shape[1] - lost), plane)
    _subbands(blocks_for(out), plane, taps, spacing, out)
    return out
