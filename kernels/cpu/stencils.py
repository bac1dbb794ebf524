"""Stencils and wavelet levels on the CPU. A row's last vector overlaps the one before it."""

from __future__ import annotations

from types import NotImplementedType
from typing import Any

import numpy as np

from ...core.arrays import Array, empty
from ...core.stencil import SUM, Order, Stencil
from ...core.tables import Tables
from ..lanes import Plane, store
from ..stencils import in_form, stencil_at, subbands_to, whitened_at
from .target import Kernel, inlined, kernel, with_dense_rows
from .vectors import lane_count

_NARROWEST = 32  # the most lanes that a vector of these kernels can have
_ROWS = 4


@inlined
def _sums(plane: Plane, table: Plane, order: Order, form: int, out: Plane) -> None:
    """Four rows are read before any is stored, so that they share most of their loads."""
    lanes = lane_count(plane)
    for top in range(0, out.shape[0], _ROWS):
        row = min(top, out.shape[0] - _ROWS)
        for left in range(0, out.shape[1], lanes):
            col = min(left, out.shape[1] - lanes)
            sums = (
                stencil_at(plane, table, order, row, col),
                stencil_at(plane, table, order, row + 1, col),
                stencil_at(plane, table, order, row + 2, col),
                stencil_at(plane, table, order, row + 3, col),
            )
            for down in range(_ROWS):
                store(
                    out, row + down, col, in_form(sums[down], form, plane, order, row + down, col)
                )


@kernel(registers=2)
def _stencil_sums(plane: Plane, table: Plane, order: Order, form: int, out: Plane) -> None:
    # The usual orders are spelled out, because constant bounds let the lags unroll.
    if order.across == order.down == 1:
        _sums(plane, table, Order(1, 1), form, out)
    elif order.across == order.down == 2:
        _sums(plane, table, Order(2, 2), form, out)
    else:
        _sums(plane, table, order, form, out)


@kernel(registers=2)
def _whitened(
    plane: Plane, table: Plane, order: Order, floor: float, gap: float, out: Plane
) -> None:
    lanes = lane_count(plane)
    for row in range(out.shape[0]):
        for left in range(0, out.shape[1], lanes):
            col = min(left, out.shape[1] - lanes)
            store(out, row, col, whitened_at(plane, table, order, floor, gap, row, col))


@kernel(registers=2)
def _subbands(plane: Plane, taps: Plane, spacing: int, out: Array) -> None:
    lanes = lane_count(plane)
    for row in range(out.shape[1]):
        for col in range(0, out.shape[2], lanes):
            subbands_to(out, plane, taps, spacing, row, min(col, out.shape[2] - lanes))


def aligned_rows(shape: tuple[int, ...], like: Array) -> Array:
    """Every row starts on a cache line, because a store that straddles two is slow."""
    return empty((*shape[:-1], shape[-1] + -shape[-1] % 16), like)[..., : shape[-1]]


def _run(run: Kernel, plane: Array, stencil: Stencil, *options: Any) -> Array | NotImplementedType:
    shape = stencil.output_shape(plane.shape)
    if shape[0] < _ROWS or shape[1] < _NARROWEST:
        return NotImplemented
    out = aligned_rows(shape, plane)
    run(with_dense_rows(plane), stencil.beside(plane), stencil.order, *options, out)
    return out


def stencil_sums(plane: Array, stencil: Stencil, form: int = SUM) -> Array | NotImplementedType:
    return _run(_stencil_sums, plane, stencil, form)


def whitened(
    layer: Array, residual: Stencil, variance: Stencil, floor: float, gap: float
) -> Array | NotImplementedType:
    if (x := stencil_sums(layer, residual)) is NotImplemented:
        return NotImplemented
    return _run(_whitened, x, variance, float(floor), float(gap))


def subbands(plane: Array, filters: Tables, spacing: int) -> Array | NotImplementedType:
    taps = filters.table(plane, np.asarray)
    lost = (taps.shape[1] - 1) * spacing
    if plane.shape[1] - lost < _NARROWEST:
        return NotImplemented
    out = aligned_rows((4, plane.shape[0] - lost, plane.shape[1] - lost), plane)
    _subbands(with_dense_rows(plane), taps, spacing, out)
    return out
