"""The size of a contact, measured on the input: a score's peak says little of its object."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from ...window import Shape

_SIDE = 61  # a larger patch is shrunk to this
_SAMPLING = 3  # for medians; smoothed neighbours say much the same
_SIGMA_PER_MEDIAN_DEVIATION = 1.4826
_LEAST_CONTRAST = 1.5  # deviations of the smoothed patch
_LEAST_EVIDENCE = 60.0  # deviations, summed over a lobe; speckle alone seldom reaches it
_NEIGHBOURS = np.ones((3, 3), bool)


def surroundings(separation: Shape) -> Shape:
    """The patch around a contact that `extent` needs."""
    return 3 * separation[0] // 2 * 2 + 1, 3 * separation[1] // 2 * 2 + 1


def extent(patch: np.ndarray) -> tuple[float, float]:
    """Rows and columns along the long axis of the bright lobe and the dark one in the middle.

    `patch` is ``(planes, rows, cols)``, NaN where not valid. The result is NaN if neither shows.
    """
    contrast = _contrast(patch)
    found = _lobe(contrast) | _lobe(-contrast)
    if not found.any():
        return math.nan, math.nan
    steps = np.divide(patch.shape[1:], found.shape)
    rows, cols = ((x - x.mean()) * step for x, step in zip(found.nonzero(), steps, strict=True))
    angle = math.atan2(2 * rows @ cols, rows @ rows - cols @ cols) / 2
    down, across = math.cos(angle), math.sin(angle)
    length = float(np.ptp(rows * down + cols * across)) + math.hypot(*steps * (down, across))
    return length * down, length * across


def _contrast(patch: np.ndarray) -> np.ndarray:
    """Smoothed brightness, in deviations from its median, and zero where there is no data."""
    down, across = map(_smoothing, patch.shape[1:])
    with np.errstate(all="ignore"):
        values = patch.sum(axis=0, dtype=np.float64)
    if not (valid := np.isfinite(values)).any():
        return np.zeros((len(down), len(across)))
    values -= _median(values[valid][::_SAMPLING])
    smooth = down @ np.where(valid, values, 0.0) @ across.T
    if smooth.shape != valid.shape:
        valid = _shrinking(valid.shape[0]) @ valid @ _shrinking(valid.shape[1]).T > 0
    smooth -= _median(smooth[valid][::_SAMPLING])
    spread = np.abs(smooth[valid])
    # With no noise at all, the scale is set by the object itself.
    smooth /= (
        _SIGMA_PER_MEDIAN_DEVIATION * _median(spread[::_SAMPLING]) or 1e-3 * spread.max() or 1.0
    )
    return np.asarray(smooth * valid)


@lru_cache(maxsize=8)
def _shrinking(length: int) -> np.ndarray:
    """The matrix that takes a line of a patch down to `_SIDE` values or fewer, by a tent filter."""
    step = max(length / _SIDE, 1)
    centres = (np.arange(min(length, _SIDE)) + 0.5) * step - 0.5
    weights = np.maximum(1 - np.abs(np.arange(length) - centres[:, None]) / step, 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@lru_cache(maxsize=8)
def _smoothing(length: int) -> np.ndarray:
    """`_shrinking` and then a Gaussian. On so small a patch, a product is quicker than a filter."""
    from scipy.ndimage import gaussian_filter1d

    return np.asarray(gaussian_filter1d(_shrinking(length), 1.0, axis=0))


def _lobe(contrast: np.ndarray) -> np.ndarray:
    """The weightiest region that reaches the middle third, cut at half the height found there."""
    from scipy.ndimage import label

    middle = tuple(slice(length // 3, length - length // 3) for length in contrast.shape)
    high = contrast >= max(contrast[middle].max() / 2, _LEAST_CONTRAST)
    regions, count = label(high, _NEIGHBOURS)
    evidence = np.bincount(regions[high], contrast[high], count + 1)
    evidence *= np.bincount(regions[middle].ravel(), minlength=count + 1) > 0
    return np.asarray((regions == evidence.argmax()) & (evidence.max() >= _LEAST_EVIDENCE))


def _median(values: np.ndarray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
