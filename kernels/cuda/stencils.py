"""Stencils and wavelet levels on a GPU: a thread for each output, sharing inputs in the cache."""

from __future__ import annotations

import numpy as np

from ...arrays import Array, empty
from ...stencil import Order, Stencil
from ...tables import Tables
from ..lanes import Plane, store
from ..stencils import stencil_at, subbands_to, whitened_at
from .target import cuda, kernel, pieces, scalar_like

_COLS, _ROWS = 32, 8


@kernel(block=(_COLS, _ROWS))
def _stencil_sums(plane: Plane, table: Plane, order: Order, square: bool, out: Plane) -> None:
    across = pieces(out.shape[1], _COLS)
    row = cuda.blockIdx.x // across * _ROWS + cuda.threadIdx.y
    col = cuda.blockIdx.x % across * _COLS + cuda.threadIdx.x
    if row < out.shape[0] and col < out.shape[1]:
        total = stencil_at(plane, table, order, row, col)
        store(out, row, col, total * total if square else total)


@kernel(block=(_COLS, _ROWS))
def _whitened(
    plane: Plane, table: Plane, order: Order, floor: float, gap: float, out: Plane
) -> None:
    across = pieces(out.shape[1], _COLS)
    row = cuda.blockIdx.x // across * _ROWS + cuda.threadIdx.y
    col = cuda.blockIdx.x % across * _COLS + cuda.threadIdx.x
    if row < out.shape[0] and col < out.shape[1]:
        store(out, row, col, whitened_at(plane, table, order, floor, gap, row, col))


@kernel(block=(_COLS, _ROWS))
def _subbands(plane: Plane, taps: Plane, spacing: int, out: Array) -> None:
    across = pieces(out.shape[2], _COLS)
    row = cuda.blockIdx.x // across * _ROWS + cuda.threadIdx.y
    col = cuda.blockIdx.x % across * _COLS + cuda.threadIdx.x
    if row < out.shape[1] and col < out.shape[2]:
        subbands_to(out, plane, taps, spacing, row, col)


def _blocks(out: Array) -> int:
    return pieces(out.shape[-2], _ROWS) * pieces(out.shape[-1], _COLS)


def stencil_sums(plane: Array, stencil: Stencil, square: bool = False) -> Array:
    out = empty(stencil.output_shape(plane), plane)
    _stencil_sums(_blocks(out), plane, stencil.beside(plane), stencil.order, square, out)
    return out


def whitened(residual: Array, variance: Stencil, floor: float, gap: float) -> Array:
    out = empty(variance.output_shape(residual), residual)
    limits = scalar_like(residual, floor), scalar_like(residual, gap)
    _whitened(_blocks(out), residual, variance.beside(residual), variance.order, *limits, out)
    return out


def subbands(plane: Array, filters: Tables, spacing: int) -> Array:
    taps = filters.table(plane, np.asarray)
    lost = (taps.shape[1] - 1) * spacing
    out = empty((4, plane.shape[0] - lost, plane.shape[1] - lost), plane)
    _subbands(_blocks(out), plane, taps, spacing, out)
    return out
