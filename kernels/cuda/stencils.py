"""Stencils and wavelet levels on a GPU: a thread for each output, sharing inputs in the cache."""

from __future__ import annotations

import numpy as np

from ...arrays import Array, empty
from ...stencil import Order, Stencil
from ...tables import Tables
from ..lanes import Plane
from ..stencils import stencil_to, subbands_to
from .target import cuda, kernel, pieces

_COLS, _ROWS = 32, 8


@kernel(block=(_COLS, _ROWS))
def _stencil_sums(plane: Plane, table: Plane, order: Order, out: Plane) -> None:
    across = pieces(out.shape[1], _COLS)
    row = cuda.blockIdx.x // across * _ROWS + cuda.threadIdx.y
    col = cuda.blockIdx.x % across * _COLS + cuda.threadIdx.x
    if row < out.shape[0] and col < out.shape[1]:
        stencil_to(out, plane, table, order, row, col)


@kernel(block=(_COLS, _ROWS))
def _subbands(plane: Plane, taps: Plane, spacing: int, out: Array) -> None:
    across = pieces(out.shape[2], _COLS)
    row = cuda.blockIdx.x // across * _ROWS + cuda.threadIdx.y
    col = cuda.blockIdx.x % across * _COLS + cuda.threadIdx.x
    if row < out.shape[1] and col < out.shape[2]:
        subbands_to(out, plane, taps, spacing, row, col)


def _blocks(out: Array) -> int:
    return pieces(out.shape[-2], _ROWS) * pieces(out.shape[-1], _COLS)


def stencil_sums(plane: Array, stencil: Stencil) -> Array:
    out = empty(stencil.output_shape(plane), plane)
    _stencil_sums(_blocks(out), plane, stencil.beside(plane), stencil.order, out)
    return out


def subbands(plane: Array, filters: Tables, spacing: int) -> Array:
    taps = filters.table(plane, np.asarray)
    lost = (taps.shape[1] - 1) * spacing
    out = empty((4, plane.shape[0] - lost, plane.shape[1] - lost), plane)
    _subbands(_blocks(out), plane, taps, spacing, out)
    return out
