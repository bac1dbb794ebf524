"""Reducing a tile's scores where they lie, so that only small arrays leave their device."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, cut, namespace, to_host
from ..backend import Backend
from ..window import Shape, Window
from .peaks import _are_peaks, _leads, _places, values_at


def block_maxima(backend: Backend, scores: Array, window: Window, side: int) -> np.ndarray:
    """The maxima of the image's blocks of this `side` that the scores of `window` touch.

    NaN is left out, so a block is NaN only if all of its scores are.
    """
    xp = namespace(scores)
    pooled = cut(scores, window.aligned(side).within(window), np.nan)
    for _ in range(side.bit_length() - 1):
        pooled = _greater(pooled[::2, :], pooled[1::2, :])
        pooled = _greater(pooled[:, ::2], pooled[:, 1::2])
    return to_host(xp.asarray(pooled, copy=True))


def _greater(one: Array, other: Array) -> Array:
    xp = namespace(one)
    return xp.where((one > other) | xp.isnan(other), one, other)


def score_counts(backend: Backend, scores: Array) -> tuple[np.ndarray, np.ndarray]:
    """The leading 16 bits that occur among the scores, and how often. NaN is left out."""
    values = to_host(scores)
    counts = np.bincount(values[~np.isnan(values)].view(np.uint32) >> 16)
    bins = np.flatnonzero(counts)
    return bins.astype(np.uint16), counts[bins]


def local_maxima(
    backend: Backend,
    scores: Array,
    radius: Shape,
    open_sides: tuple[bool, bool, bool, bool],
    floor: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of the pixels that reach `floor` and lead within `radius`.

    `open_sides` says whether more scores lie beyond the top, bottom, left and right. Those count
    as lower.
    """
    whole = Window.whole(scores.shape)
    leads, _ = _leads(scores, whole, radius)
    rows, cols = _places(leads, whole)
    values = values_at(scores, rows, cols)
    top, bottom, left, right = open_sides
    keep = top & (rows < radius[0]) | bottom & (rows >= whole.rows - radius[0])
    keep |= left & (cols < radius[1]) | right & (cols >= whole.cols - radius[1])
    keep[~keep] = _are_peaks(scores, rows[~keep], cols[~keep], radius)
    keep &= values.astype(np.float64) >= floor
    return rows[keep], cols[keep], values[keep]
