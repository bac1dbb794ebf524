"""The size of a contact, measured on the input: a score's peak says little of its object."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..core.window import Shape

_SIDE = 61  # a larger patch is shrunk to this
_SAMPLING = 3  # for medians; smoothed neighbours say much the same
_SIGMA_PER_MEDIAN_DEVIATION = 1.4826
_LEAST_CONTRAST = 1.5  # deviations of the smoothed patch
_LEAST_EVIDENCE = 60.0  # deviations, summed over a lobe; speckle alone seldom reaches it
_NEIGHBOURS = np.pad(np.ones((1, 3, 3), bool), [(1, 1), (0, 0), (0, 0)])  # within one patch


def surroundings(separation: Shape) -> Shape:
    """The patch around a contact that `extent` needs."""
    return 3 * separation[0] // 2 * 2 + 1, 3 * separation[1] // 2 * 2 + 1


def extent(patches: np.ndarray) -> np.ndarray:
    """Rows and columns along the long axis of the bright lobe and the dark one in the middle.

    `patches` is ``(..., planes, rows, cols)``, NaN where not valid. The result is ``(..., 2)``,
    and NaN where neither lobe shows.
    """
    contrast = _contrast(patches.reshape(-1, *patches.shape[-3:]))
    steps = np.divide(patches.shape[-2:], contrast.shape[1:])
    lobes = _lobes(np.concatenate([contrast, -contrast]))
    found = lobes[: len(contrast)] | lobes[len(contrast) :]
    return _long_axes(found, steps).reshape(*patches.shape[:-3], 2)


def _long_axes(found: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each mask of ``(n, rows, cols)``, its reach down and across along its principal axis."""
    extents = np.full((len(found), 2), np.nan)
    owners, *indices = np.unravel_index(np.flatnonzero(found), found.shape)
    present, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    if not len(present):
        return extents
    # The moments are taken in whole numbers, so that rounding cannot turn a round object's axis.
    rows, cols = indices
    sums = np.add.reduceat([rows, cols, rows * rows, rows * cols, cols * cols], starts, axis=1)
    tall = (counts * sums[2] - sums[0] * sums[0]) * steps[0] ** 2
    skew = (counts * sums[3] - sums[0] * sums[1]) * steps[0] * steps[1]
    wide = (counts * sums[4] - sums[1] * sums[1]) * steps[1] ** 2
    angles = np.arctan2(2 * skew, tall - wide) / 2
    directions = np.array([np.cos(angles), np.sin(angles)])
    strides = directions * steps[:, None]
    along = rows * strides[0].repeat(counts) + cols * strides[1].repeat(counts)
    spans = np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts)
    extents[present] = ((spans + np.hypot(*strides)) * directions).T
    return extents


def _contrast(patches: np.ndarray) -> np.ndarray:
    """Smoothed brightness, in deviations from its median, and zero where there is no data."""
    down, across = map(_smoothing, patches.shape[2:])
    with np.errstate(all="ignore"):
        values = patches.sum(axis=1, dtype=np.float64)
        gaps = ~np.isfinite(values)
        values -= _medians(_sample(values, gaps))
        values[gaps] = 0
        smooth = down @ values @ across.T
        if smooth.shape != gaps.shape:
            gaps = _shrinking(gaps.shape[1]) @ ~gaps @ _shrinking(gaps.shape[2]).T == 0
        sample = _sample(smooth, gaps)
        smooth -= (level := _medians(sample))
        smooth[gaps] = 0
        spread = _SIGMA_PER_MEDIAN_DEVIATION * _medians(np.abs(sample - level[:, 0]))
        if not spread.all():  # with no noise at all, the scale is set by the object itself
            height = np.abs(smooth).max(axis=(1, 2), keepdims=True)
            spread = np.where(spread, spread, 1e-3 * height)
        smooth *= 1 / spread
    return np.asarray(smooth)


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


def _lobes(contrast: np.ndarray) -> np.ndarray:
    """In each patch, the weightiest region that reaches the middle third, at half its height."""
    from scipy.ndimage import label

    down, across = (slice(length // 3, length - length // 3) for length in contrast.shape[1:])
    half = contrast[:, down, across].max(axis=(1, 2), keepdims=True) / 2
    high = contrast >= np.maximum(half, _LEAST_CONTRAST)
    regions, count = label(high, _NEIGHBOURS)
    pixels = np.flatnonzero(high)
    evidence = np.bincount(regions.take(pixels), contrast.take(pixels), count + 1)
    reaching = regions[:, down, across].reshape(len(regions), -1)
    best = reaching[np.arange(len(regions)), evidence.take(reaching).argmax(axis=1)]
    best[evidence[best] < _LEAST_EVIDENCE] = -1
    return np.asarray(regions == best[:, None, None])


def _sample(patches: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    values, missing = (x.reshape(len(x), -1)[:, ::_SAMPLING] for x in (patches, gaps))
    return np.where(missing, np.inf, values)


def _medians(samples: np.ndarray) -> np.ndarray:
    """Of the finite values of each row, which is sorted in place; ``(n, 1, 1)``."""
    samples.sort()
    middles = (samples < np.inf).sum(axis=1) // 2
    return np.asarray(samples[np.arange(len(samples)), middles, None, None])
