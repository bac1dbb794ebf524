"""Stencils and wavelet levels on the CPU. A row's last vector overlaps the one before it."""

from __future__ import annotations

from types import NotImplementedType

import numpy as np

from ...arrays import Array, empty
from ...stencil import Order, Stencil
from ...tables import Tables
from ..lanes import Plane
from ..stencils import stencil_to, subbands_to
from .target import kernel, with_dense_rows
from .vectors import lane_count

_NARROWEST = 64  # the most lanes that a vector of these kernels can have


@kernel(registers=4)
def _stencil_sums(plane: Plane, table: Plane, order: Order, out: Plane) -> None:
    lanes = lane_count(plane)
    for row in range(out.shape[0]):
        for col in range(0, out.shape[1], lanes):
            stencil_to(out, plane, table, order, row, min(col, out.shape[1] - lanes))


@kernel(registers=2)
def _subbands(plane: Plane, taps: Plane, spacing: int, out: Array) -> None:
    lanes = lane_count(plane)
    for row in range(out.shape[1]):
        for col in range(0, out.shape[2], lanes):
            subbands_to(out, plane, taps, spacing, row, min(col, out.shape[2] - lanes))


def _aligned_rows(shape: tuple[int, ...], like: Array) -> Array:
    """Every row starts on a cache line, because a store that straddles two is slow."""
    return empty((*shape[:-1], shape[-1] + -shape[-1] % 16), like)[..., : shape[-1]]


def stencil_sums(plane: Array, stencil: Stencil) -> Array | NotImplementedType:
    shape = stencil.output_shape(plane)
    if shape[1] < _NARROWEST:
        return NotImplemented
    out = _aligned_rows(shape, plane)
    _stencil_sums(with_dense_rows(plane), stencil.beside(plane), stencil.order, out)
    return out


def subbands(plane: Array, filters: Tables, spacing: int) -> Array | NotImplementedType:
    taps = filters.table(plane, np.asarray)
    lost = (taps.shape[1] - 1) * spacing
    if plane.shape[1] - lost < _NARROWEST:
        return NotImplemented
    out = _aligned_rows((4, plane.shape[0] - lost, plane.shape[1] - lost), plane)
    _subbands(with_dense_rows(plane), taps, spacing, out)
    return out
