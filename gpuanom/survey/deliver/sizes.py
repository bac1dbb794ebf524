"""The size of a contact, measured on the input: a score's peak says little of its object."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from ...window import Shape

_SIDE = 61  # a larger patch is shrunk to this
_SIGMA_PER_MEDIAN_DEVIATION = 1.4826
_LEAST_CONTRAST = 1.5  # deviations of the smoothed patch
_LEAST_EVIDENCE = 60.0  # deviations, summed over a lobe; speckle alone seldom reaches it
_NEIGHBOURS = np.ones((3, 3), bool)


def reach(separation: Shape) -> Shape:
    """How far around a contact `extent` needs the input."""
    return 3 * separation[0] // 2, 3 * separation[1] // 2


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
    from scipy.ndimage import gaussian_filter

    with np.errstate(all="ignore"):
        values = patch.mean(axis=0, dtype=np.float64)
    shape = min(values.shape[0], _SIDE), min(values.shape[1], _SIDE)
    if not (valid := np.isfinite(values)).any():
        return np.zeros(shape)
    values = np.where(valid, values - _median(values[valid]), 0.0)
    if shape != values.shape:
        values, valid = _shrunk(values, shape), _shrunk(valid, shape) > 0
    smooth = gaussian_filter(values, 1.0)
    smooth -= _median(smooth[valid])
    spread = np.abs(smooth[valid])
    # With no noise at all, the scale is set by the object itself.
    sigma = _SIGMA_PER_MEDIAN_DEVIATION * _median(spread) or 1e-3 * spread.max() or 1.0
    return np.where(valid, smooth / sigma, 0.0)


def _lobe(contrast: np.ndarray) -> np.ndarray:
    """The weightiest region that reaches the middle third, cut at half the height found there."""
    from scipy.ndimage import label

    middle = tuple(slice(length // 3, length - length // 3) for length in contrast.shape)
    regions, count = label(
        contrast >= max(contrast[middle].max() / 2, _LEAST_CONTRAST), _NEIGHBOURS
    )
    evidence = np.bincount(regions.ravel(), contrast.ravel())
    evidence *= np.bincount(regions[middle].ravel(), minlength=count + 1) > 0
    evidence[0] = 0
    return np.asarray((regions == evidence.argmax()) & (evidence.max() >= _LEAST_EVIDENCE))


def _median(values: np.ndarray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _shrunk(plane: np.ndarray, shape: Shape) -> np.ndarray:
    halved = Image.fromarray(
        (plane / 2).astype(np.float32)
    )  # a difference of float32s may overflow
    return np.asarray(halved.resize(shape[::-1], Image.Resampling.BILINEAR), np.float64)
