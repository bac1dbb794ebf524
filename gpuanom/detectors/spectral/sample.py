"""The few spectra that show what a scene is like: an even sample, and its extremes.

Every pixel has a rank that depends only on its place or its values, and the lowest ranks are kept.
So the same spectra are chosen however the scene is tiled or stored.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, beside, namespace, to_host
from ...core.window import Window

SAMPLE_SIZE = 256
EXTREMES = 32  # of the brightest pixels, and as many of the darkest

# The steps of Roberts' R2 sequence, in 32 bits. Its lowest values are spread evenly over any image.
_ROW_STEP = np.uint32(3242174889)
_COL_STEP = np.uint32(2447445413)


class _Ranked(NamedTuple):
    ranks: np.ndarray
    spectra: np.ndarray  # (pixels, bands)

    def merged(self, other: _Ranked, count: int) -> _Ranked:
        ranks = np.concatenate([self.ranks, other.ranks])
        kept = _lowest(ranks, count)
        return _Ranked(ranks[kept], np.concatenate([self.spectra, other.spectra])[kept])


class Sample(NamedTuple):
    spread: _Ranked
    darkest: _Ranked  # by each pixel's least band
    brightest: _Ranked  # by its greatest

    @classmethod
    def of(
        cls, spectra: Array, present: np.ndarray, places: np.ndarray, value_range: np.ndarray
    ) -> Sample:
        """Choose among the `present` pixels, given the `place_ranks` and value range of each."""

        def chosen(ranks: np.ndarray, count: int) -> _Ranked:
            kept = _lowest(ranks, count)
            return _Ranked(ranks[kept], on_host(spectra, present[kept]))

        least, most = value_range
        return cls(
            chosen(places, SAMPLE_SIZE),
            chosen(_value_ranks(least, places), EXTREMES),
            chosen(_value_ranks(-most, places), EXTREMES),
        )

    def merged(self, other: Sample) -> Sample:
        return Sample(
            self.spread.merged(other.spread, SAMPLE_SIZE),
            self.darkest.merged(other.darkest, EXTREMES),
            self.brightest.merged(other.brightest, EXTREMES),
        )

    @property
    def typical(self) -> np.ndarray:
        """Spectra from all over the scene, ``(pixels, bands)``."""
        return self.spread.spectra

    @property
    def extremes(self) -> np.ndarray:
        """The spectra that hold the scene's least and greatest values, ``(pixels, bands)``."""
        return np.concatenate([self.darkest.spectra, self.brightest.spectra])


def place_ranks(window: Window) -> np.ndarray:
    """Return a number for each pixel of a window, which depends only on its place in the scene."""
    rows, cols = (np.arange(*span, dtype=np.uint32) for span in window.ranges)
    return np.asarray(rows[:, None] * _ROW_STEP + cols * _COL_STEP)


def on_host(spectra: Array, pixels: np.ndarray) -> np.ndarray:
    """Return some columns of ``(bands, pixels)`` as a NumPy array ``(pixels, bands)``."""
    if isinstance(spectra, np.ndarray):  # `take` would first copy them all, unless in C order
        return np.asarray(spectra.T[pixels])
    return to_host(namespace(spectra).take(spectra, beside(spectra, pixels), axis=1)).T


def _value_ranks(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return integers in the order of the float32 `values`, with ties broken by `places`."""
    bits = (values + np.float32(0)).view(np.int32)  # adding makes -0 and 0 the same
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return np.asarray(ordered.astype(np.int64) << 32 | places)


def _lowest(ranks: np.ndarray, count: int) -> np.ndarray:
    if len(ranks) <= count:
        return np.arange(len(ranks))
    return np.argpartition(ranks, count)[:count]
