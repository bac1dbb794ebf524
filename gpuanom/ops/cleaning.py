"""Making a plane fit for an estimator: NaN marks each pixel that it must leave out."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from ..backend import Backend, hot_loop
from ..core.arrays import Array, clip, cut, namespace
from ..core.cleaning import PINHOLE_NEIGHBOURS, Scaling, flat_slack
from ..core.stencil import Order
from ..core.window import Window
from .stencils import pairs
from .windows import box_sums


def _example() -> np.ndarray:
    plane = np.random.default_rng(0).standard_normal((13, 75))
    plane[2:5, 30:40], plane[8:, 60:], plane[5, 50] = 0.5, np.nan, np.nan
    return plane


def _scaling_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    yield upload(_example()), Window(-1, 2, 12, 77), Scaling(0.1, 0.7, 2.0, squares=True)


def _gap_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    yield upload(np.nan_to_num(_example())), upload(np.isfinite(_example()))


def _flat_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    yield (upload(_example()),)


@hot_loop("cleaning", _scaling_examples)
def scaled(plane: Array, window: Window, scaling: Scaling) -> Array:
    """A window of `plane`, which is zero outside, scaled."""
    xp, limit = namespace(plane), scaling.limit
    values = cut(plane, window) - scaling.centre
    values /= scaling.scale
    if scaling.clips:
        values = clip(values, -limit, limit)
    else:
        values = xp.where(xp.abs(values) < limit, values, math.nan)
    return values * values if scaling.squares else values


def standardised(plane: Array, window: Window, scaling: Scaling, backend: Backend) -> Array:
    """`scaled`, with NaN where the window reaches outside."""
    values = backend.run(scaled, plane, window, scaling)
    inside = window.clipped(Window.whole(plane.shape)).within(window)
    if inside.rows < window.rows:
        values[: inside.top, :] = values[inside.bottom :, :] = math.nan
    if inside.cols < window.cols:
        values[:, : inside.left] = values[:, inside.right :] = math.nan
    return values


@hot_loop("cleaning", _gap_examples)
def bridged(pixels: Array, present: Array) -> Array:
    """`pixels`, with its neighbours' mean in each pinhole, and NaN in wider gaps.

    `present` is one or zero, and `pixels` is zero where that is.
    """
    xp, padded = namespace(pixels), Window.whole(pixels.shape).grown((1, 1))
    total, count = (
        sum(before + after for before, after in pairs(cut(plane, padded), Order(1, 1)))
        for plane in (pixels, present)
    )
    means = xp.where(count >= PINHOLE_NEIGHBOURS, total / clip(count, 1.0, None), math.nan)
    return xp.where(present > 0, pixels, means)


@hot_loop("cleaning", _flat_examples)
def flat_corners(plane: Array) -> Array:
    """One where a pixel equals the three to its right and below, and zero elsewhere."""
    below, right, both = _matches(plane, 1)
    return namespace(plane).astype(below & right & both, plane.dtype)


def without_flats(plane: Array, side: int, backend: Backend) -> Array:
    """`plane`, with NaN in every square of `side` equal pixels. `side` is odd.

    Fill and saturation have no variance, and would drive a fitted model's to zero.
    """
    if min(plane.shape) < side or not (backend.on_gpu or _may_have_flats(plane, side)):
        return plane
    xp, corners = namespace(plane), backend.run(flat_corners, plane)
    middles = xp.astype(box_sums(backend, corners, (side - 1,) * 2) == (side - 1) ** 2, plane.dtype)
    covered = box_sums(backend, cut(middles, Window.whole(plane.shape)), (side, side)) > 0
    return xp.where(covered, math.nan, plane)


def _may_have_flats(plane: Array, side: int) -> bool:
    """A flat square holds a corner on one lattice, and four neighbouring points of another."""
    lattices = _matches(plane, side - 1), _matches(plane[:: side // 2, :: side // 2], 1)
    found = (so_far for matches in lattices for so_far in accumulate(matches, operator.and_))
    return all(map(namespace(plane).any, found))


def _matches(plane: Array, step: int) -> Iterator[Array]:
    """Where a pixel equals the one below it, the one to its right, and the one beyond both."""
    xp, here, next_ = namespace(plane), slice(None, -1, step), slice(1, None, step)
    first = plane[here, here]
    slack = xp.abs(first) * flat_slack(plane)
    for other in plane[next_, here], plane[here, next_], plane[next_, next_]:
        yield xp.abs(first - other) - slack <= 0  # and so not where either is infinite
