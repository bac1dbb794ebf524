"""A scene's mean spectrum and covariance, from one pass that a few wild pixels cannot spoil.

Each summary holds back the pixels that lie farthest out. Only when the rest of the scene is known
is each of them either added or left out, so the tiling makes no difference. Pixels with one value
in every band may be untagged fill of any extent, so they are held back too, as one group.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Array, beside, device, namespace, to_host
from ...backend import Backend, select
from ...ops.spectra import scatter_about, value_range
from ...window import Window
from ..pieces import into_memory_order, pieces
from ..protocol import Detector, FitPass, Scene, Tile
from .fill import Fill

_VALUES_AT_ONCE = 1 << 22  # enough to outweigh merging two covariances
_HELD_BACK = 64
_MOST_HELD_BACK = 8 * _HELD_BACK  # while merging, so that they are added many at a time
_PIXELS_FOR_A_CENTRE = 15
_FEWEST_BANDS_FOR_FILL = 4
_MOST_FILL = 20  # times the other pixels; with more, those may be targets on a blank ground
_ROWS_USED, _ROW_PERIOD = 6, 10  # when sampling; a target five rows tall is always seen


class Moments(NamedTuple):
    """In float64. `scatter` is the sum of outer products about the mean."""

    pixels: int
    mean: np.ndarray
    scatter: np.ndarray

    def joined(self, other: Moments) -> Moments:
        """Chan's update, which adds only terms that cannot be negative."""
        if not (self.pixels and other.pixels):
            return self if self.pixels else other
        pixels, step = self.pixels + other.pixels, other.mean - self.mean
        scatter = np.outer(step, step * (self.pixels * other.pixels / pixels))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(pixels, self.mean + step * (other.pixels / pixels), scatter)

    def including(self, spectra: np.ndarray) -> Moments:
        if not len(spectra):
            return self
        mean = spectra.mean(axis=0)
        centred = spectra - mean
        if not self.pixels:
            return Moments(len(spectra), mean, centred.T @ centred)
        # As `joined`, but the step between the means is one more row of the product.
        pixels, step = self.pixels + len(spectra), mean - self.mean
        rows = np.concatenate([centred, step[None] * (self.pixels * len(spectra) / pixels) ** 0.5])
        scatter = rows.T @ rows
        scatter += self.scatter
        return Moments(pixels, self.mean + step * (len(spectra) / pixels), scatter)

    def deviations(self, spectra: np.ndarray) -> np.ndarray:
        """Each spectrum's worst band, in standard deviations. Quiet bands count as average ones."""
        variance = np.diag(self.scatter) / self.pixels
        scale = np.sqrt(np.maximum(variance, variance.mean()))
        return np.asarray(np.max(np.abs(spectra - self.mean) / scale, axis=1))


_NO_PIXELS = Moments(0, np.empty(0), np.empty((0, 0)))


class _Summary(NamedTuple):
    bulk: Moments
    outliers: np.ndarray  # (pixels, bands)
    flat: Moments  # of one band, which stands for them all

    def keeping(self, count: int) -> _Summary:
        """With all but the `count` farthest outliers added to the bulk."""
        if len(self.outliers) <= count:
            return self
        centre = self.bulk.mean if self.bulk.pixels else np.median(self.outliers, axis=0)
        order = np.argsort(-((self.outliers - centre) ** 2).sum(axis=1))
        outliers = self.outliers[order]
        return _Summary(self.bulk.including(outliers[count:]), outliers[:count], self.flat)

    def with_flat(self, wildness: float) -> tuple[Moments, Fill | None]:
        """The bulk, and the flat pixels unless they are fill or wild beside it."""
        bulk, (pixels, mean, scatter), bands = self.bulk, self.flat, self.outliers.shape[1]
        if not pixels:
            return bulk, None
        flat = Moments(pixels, np.repeat(mean, bands), np.tile(scatter, (bands, bands)))
        if pixels > _MOST_FILL * bulk.pixels or not np.trace(bulk.scatter) > 0:  # cannot be judged
            return bulk.joined(flat), None
        is_wild = bool(bulk.deviations(flat.mean[None])[0] > wildness)
        fill = Fill(float(mean[0]), float(bulk.mean.mean()))
        if fill.is_certain(pixels, bulk.pixels, is_wild):
            return bulk, fill
        return bulk if is_wild else bulk.joined(flat), None


@dataclass(frozen=True)
class MomentsPass(FitPass[_Summary]):
    scene: Scene
    wildness: float  # a pixel with a band this many standard deviations out is left out
    samples_rows: bool  # the same rows are used however the scene is stored or tiled
    may_round: bool  # see `scatter_about`
    then: Callable[[Moments | None, Fill | None], Detector]

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        tile, parts = next(iter(tiles)).shape, [whole := Window.whole(self.scene.shape)]
        if self.samples_rows and self.scene.block[0] == 1:  # then the others need not be read
            periods = whole.split((_ROW_PERIOD, whole.cols))
            parts = [period._replace(rows=min(period.rows, _ROWS_USED)) for period in periods]
        return (x for part in parts for x in pieces(part, self.scene, tile, _VALUES_AT_ONCE))

    def summarise(self, tile: Tile) -> _Summary:
        xp, turn = namespace(tile.pixels), into_memory_order(tile.pixels)
        spectra = xp.reshape(turn(tile.pixels), (self.scene.bands, -1))
        valid = to_host(tile.valid)
        if self.samples_rows:
            valid = valid & (np.arange(*tile.window.ranges[0]) % _ROW_PERIOD < _ROWS_USED)[:, None]
        present, flat = np.flatnonzero(turn(valid)), _NO_PIXELS
        if len(present):
            centre, (distances, varies) = _sifted(tile.backend, spectra, present)
            is_flat = (varies == 0) & (self.scene.bands >= _FEWEST_BANDS_FOR_FILL)
            if is_flat.any():
                flat = flat.including(to_host(spectra[0, :])[present[is_flat], None].astype(float))
            is_usable = ~(is_flat | np.isnan(varies))
            present, distances = present[is_usable], distances[is_usable]
        if not len(present):
            return _Summary(_NO_PIXELS, np.empty((0, self.scene.bands)), flat)
        if not _few(is_usable).all():  # then fill or NaN had a part in the centre
            centre, (distances, _) = _sifted(tile.backend, spectra, present)

        pixels = max(len(present) - _HELD_BACK, 0)
        farthest = present[np.argpartition(distances, pixels)[pixels:]]
        wanted = np.zeros(spectra.shape[1])
        wanted[present] = 1
        wanted[farthest] = 0
        sums = _scatter_in_float64(tile.backend, centre, spectra, wanted, self.may_round)
        offset = sums[-1] / max(pixels, 1)
        bulk = Moments(pixels, centre + offset, sums[:-1] - np.outer(offset, sums[-1]))
        return _Summary(bulk, _on_host(spectra, farthest).astype(np.float64), flat)

    def merge(self, earlier: _Summary, later: _Summary) -> _Summary:
        outliers = np.concatenate([earlier.outliers, later.outliers])
        both = _Summary(earlier.bulk.joined(later.bulk), outliers, earlier.flat.joined(later.flat))
        return both.keeping(_HELD_BACK) if len(outliers) > _MOST_HELD_BACK else both

    def solve(self, summary: _Summary | None) -> Detector:
        if summary is None:
            return self.then(None, None)
        # A pixel can be judged only against most of the scene, and a scene that varies.
        pixels = summary.bulk.pixels + len(summary.outliers) + summary.flat.pixels
        summary = summary.keeping(min(pixels // 4, _HELD_BACK))
        (bulk, fill), outliers = summary.with_flat(self.wildness), summary.outliers
        if np.trace(bulk.scatter) > 0:
            outliers = outliers[bulk.deviations(outliers) <= self.wildness]
        return self.then(bulk.including(outliers) if pixels else None, fill)


def _on_host(spectra: Array, pixels: np.ndarray) -> np.ndarray:
    """``(pixels, bands)``."""
    if isinstance(spectra, np.ndarray):  # `take` would first copy them all, unless in C order
        return np.asarray(spectra.T[pixels])
    return to_host(namespace(spectra).take(spectra, beside(spectra, pixels), axis=1)).T


def _few(pixels: np.ndarray) -> np.ndarray:
    return pixels[:: max(len(pixels) // _PIXELS_FOR_A_CENTRE, 1)]


def _sifted(backend: Backend, spectra: Array, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of a few of these `pixels`, and how far each strays, and whether it varies."""
    few = np.sort(_on_host(spectra, _few(pixels)), axis=0)
    centre = few[len(few) // 2]
    least, most = to_host(backend.run(value_range, spectra)).take(pixels, axis=1)
    distances = np.maximum(most - centre.max(), centre.min() - least)
    return centre, np.stack([distances, np.sign(most - least)])


def _scatter_in_float64(
    backend: Backend, centre: np.ndarray, spectra: Array, wanted: np.ndarray, may_round: bool
) -> np.ndarray:
    """A covariance of real spectra has a condition number near 1e8, beyond float32."""
    if "float64" not in backend.xp.__array_namespace_info__().dtypes(device=device(spectra)):
        backend, spectra = select("numpy"), to_host(spectra)
    centre, wanted = backend.upload(centre.astype(np.float64)), backend.upload(wanted)
    return to_host(backend.run(scatter_about, centre, spectra, wanted, may_round))
