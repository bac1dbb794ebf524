"""A scene's mean spectrum and covariance, summed piece by piece."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...backend import select
from ...core.arrays import Array, device, namespace, to_host
from ...core.window import Window
from ...ops.spectra import scatter_about, value_range
from ..pieces import into_memory_order, pieces
from ..protocol import Detector, FitPass, Scene, Tile
from .sample import Sample, on_host, place_ranks

_VALUES_AT_ONCE = 1 << 22  # enough to outweigh merging two covariances
_PIXELS_FOR_A_CENTRE = 15
_ROWS_USED = 6  # in each period, when sampling; a target five rows tall is always seen
_ROW_PERIOD = 10


class Moments(NamedTuple):
    """In float64. `scatter` is the sum of outer products about the mean."""

    pixels: int
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, spectra: np.ndarray) -> Moments:
        """Sum a few spectra, ``(pixels, bands)``, on the host."""
        if not len(spectra):
            return NO_PIXELS
        mean = spectra.mean(axis=0, dtype=np.float64)
        centred = spectra - mean
        return cls(len(spectra), mean, centred.T @ centred)

    @property
    def total_variance(self) -> float:
        return float(np.trace(self.scatter)) / max(self.pixels, 1)

    def joined(self, other: Moments) -> Moments:
        """Chan's update, which adds only terms that cannot be negative."""
        if not (self.pixels and other.pixels):
            return self if self.pixels else other
        pixels = self.pixels + other.pixels
        step = other.mean - self.mean
        scatter = np.outer(step, step * (self.pixels * other.pixels / pixels))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(pixels, self.mean + step * (other.pixels / pixels), scatter)


NO_PIXELS = Moments(0, np.empty(0), np.empty((0, 0)))


@dataclass(frozen=True)
class Summing:
    """Which pixels of a scene count towards its statistics, and how they are summed."""

    scene: Scene
    samples_rows: bool  # the same rows are used however the scene is stored or tiled
    may_round: bool  # see `scatter_about`

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        tile = next(iter(tiles)).shape
        whole = Window.whole(self.scene.shape)
        parts = [whole]
        if self.samples_rows and self.scene.block[0] == 1:  # then the others need not be read
            periods = whole.split((_ROW_PERIOD, whole.cols))
            parts = [period._replace(rows=min(period.rows, _ROWS_USED)) for period in periods]
        return (x for part in parts for x in pieces(part, self.scene, tile, _VALUES_AT_ONCE))

    def counted(self, tile: Tile) -> np.ndarray:
        """Return a mask over the tile's window, of the valid pixels in the rows that are used."""
        valid = to_host(tile.valid)
        if not self.samples_rows:
            return valid
        is_used = np.arange(*tile.window.ranges[0]) % _ROW_PERIOD < _ROWS_USED
        return np.asarray(valid & is_used[:, None])

    def moments(self, tile: Tile, spectra: Array, pixels: np.ndarray) -> Moments:
        """Sum these `pixels` of the tile's `spectra`, ``(bands, pixels)``."""
        if not len(pixels):
            return NO_PIXELS
        few = on_host(spectra, pixels[:: max(len(pixels) // _PIXELS_FOR_A_CENTRE, 1)])
        centre = np.sort(few, axis=0)[len(few) // 2].astype(np.float64)
        wanted = np.zeros(spectra.shape[1])
        wanted[pixels] = 1
        backend = tile.backend
        # A covariance of real spectra has a condition number near 1e8, beyond float32.
        if "float64" not in backend.xp.__array_namespace_info__().dtypes(device=device(spectra)):
            backend = select("numpy")
            spectra = to_host(spectra)
        arguments = backend.upload(centre), spectra, backend.upload(wanted)
        sums = to_host(backend.run(scatter_about, *arguments, self.may_round))
        offset = sums[-1] / len(pixels)
        return Moments(len(pixels), centre + offset, sums[:-1] - np.outer(offset, sums[-1]))


class Overview(NamedTuple):
    moments: Moments  # of every pixel, outliers included
    sample: Sample


@dataclass(frozen=True)
class MomentsPass(FitPass[Overview]):
    """The first pass over a scene, and for a clean one the only pass."""

    summing: Summing
    then: Callable[[Overview | None], Detector]

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        return self.summing.windows(tiles)

    def summarise(self, tile: Tile) -> Overview:
        turn = into_memory_order(tile.pixels)
        spectra = namespace(tile.pixels).reshape(turn(tile.pixels), (tile.pixels.shape[0], -1))
        ranges = to_host(tile.backend.run(value_range, spectra))
        present = np.flatnonzero(turn(self.summing.counted(tile)).ravel() & ~np.isnan(ranges[0]))
        places = turn(place_ranks(tile.window)).take(present)
        sample = Sample.of(spectra, present, places, ranges.take(present, axis=1))
        return Overview(self.summing.moments(tile, spectra, present), sample)

    def merge(self, earlier: Overview, later: Overview) -> Overview:
        return Overview(earlier.moments.joined(later.moments), earlier.sample.merged(later.sample))

    def solve(self, summary: Overview | None) -> Detector:
        return self.then(summary if summary and summary.moments.pixels else None)
