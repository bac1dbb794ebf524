"""Cleaning a plane on a GPU, with a thread for each pixel."""

from __future__ import annotations

from ...core.arrays import Array, empty
from ...core.cleaning import Scaling, flat_slack
from ...core.window import Window
from ..cleaning import bridged_at, flat_corner_at, in_precision, scaled_at
from ..lanes import Plane, store_inside
from .pixels import BLOCK, blocks_for, pixel_of
from .target import cuda, kernel, scalar_like


@kernel(block=BLOCK)
def _scaled(plane: Plane, top: int, left: int, scaling: Scaling, out: Plane) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    store_inside(out, row, col, scaled_at(plane, scaling, top + row, left + col))


@kernel(block=BLOCK)
def _bridged(pixels: Plane, present: Plane, out: Plane) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    store_inside(out, row, col, bridged_at(pixels, present, row, col))


@kernel(block=BLOCK)
def _flat_corners(plane: Plane, slack: float, out: Plane) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    store_inside(out, row, col, flat_corner_at(plane, slack, row, col))


def scaled(plane: Array, window: Window, scaling: Scaling) -> Array:
    out = empty(window.shape, plane)
    _scaled(blocks_for(out), plane, window.top, window.left, in_precision(scaling, plane), out)
    return out


def bridged(pixels: Array, present: Array) -> Array:
    out = empty(pixels.shape, pixels)
    _bridged(blocks_for(out), pixels, present, out)
    return out


def flat_corners(plane: Array) -> Array:
    out = empty((plane.shape[0] - 1, plane.shape[1] - 1), plane)
    _flat_corners(blocks_for(out), plane, scalar_like(plane, flat_slack(plane)), out)
    return out
