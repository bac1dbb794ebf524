"""A scene's mean spectrum and covariance, from one pass that a few wild pixels cannot spoil.

Each summary holds back the pixels that lie farthest out. Only when the rest of the scene is known
is each of them either added or left out, so the tiling makes no difference.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, beside, device, namespace, to_host
from ..backend import Backend, select
from ..ops.spectra import scatter_about, squared_distances
from ..window import Window
from .pieces import pieces
from .protocol import Detector, FitPass, Scene, Tile

_VALUES_AT_ONCE = 1 << 22  # enough to outweigh merging two covariances
_HELD_BACK = 64
_PIXELS_FOR_A_CENTRE = 15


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
        return self.joined(Moments(len(spectra), mean, centred.T @ centred))


class _Summary(NamedTuple):
    bulk: Moments
    outliers: np.ndarray  # (pixels, bands)

    def ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """The outliers from the nearest to the farthest, and their squared distances."""
        centre = self.bulk.mean if self.bulk.pixels else np.median(self.outliers, axis=0)
        distances = ((self.outliers - centre) ** 2).sum(axis=1)
        order = np.argsort(distances)
        return self.outliers[order], distances[order]


@dataclass(frozen=True)
class MomentsPass(FitPass[_Summary]):
    """A pixel is wild if its distance from the mean is `wildness` times the typical (RMS) one."""

    scene: Scene
    wildness: float
    then: Callable[[Moments | None], Detector]

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        tile = next(iter(tiles)).shape
        return pieces(Window.whole(self.scene.shape), self.scene, tile, _VALUES_AT_ONCE)

    def summarise(self, tile: Tile) -> _Summary:
        xp, valid = namespace(tile.pixels), to_host(tile.valid).ravel()
        spectra = xp.reshape(tile.pixels, (self.scene.bands, -1))

        def on_host(pixels: np.ndarray) -> np.ndarray:
            if xp is np:  # its `take` would first copy all the spectra, unless they are in C order
                return np.asarray(spectra[:, pixels].T)
            return to_host(xp.take(spectra, beside(spectra, pixels), axis=1)).T

        present = np.flatnonzero(valid)
        few = np.sort(on_host(present[:: max(len(present) // _PIXELS_FOR_A_CENTRE, 1)]), axis=0)
        centre = few[len(few) // 2]
        distances = to_host(tile.backend.run(squared_distances, spectra, beside(spectra, centre)))
        pixels = max(len(present) - _HELD_BACK, 0)
        farthest = present[np.argpartition(distances[present], pixels)[pixels:]]
        wanted = valid.copy()
        wanted[farthest] = False

        sums = _scatter_in_float64(tile.backend, centre, spectra, wanted)
        offset = sums[-1] / max(pixels, 1)
        bulk = Moments(pixels, centre + offset, sums[:-1] - np.outer(offset, sums[-1]))
        return _Summary(bulk, on_host(farthest).astype(np.float64))

    def merge(self, earlier: _Summary, later: _Summary) -> _Summary:
        bulk = earlier.bulk.joined(later.bulk)
        outliers, _ = _Summary(bulk, np.concatenate([earlier.outliers, later.outliers])).ranked()
        return _Summary(bulk.including(outliers[:-_HELD_BACK]), outliers[-_HELD_BACK:])

    def solve(self, summary: _Summary | None) -> Detector:
        if summary is None:
            return self.then(None)
        outliers, distances = summary.ranked()
        pixels = summary.bulk.pixels + np.arange(len(distances))
        spread = np.trace(summary.bulk.scatter) + np.cumsum([0, *distances[:-1]])
        # A pixel can be judged only against enough others, and ones that vary.
        judged = (2 * pixels >= len(distances)) & (spread > 0)
        wild = judged & (distances * pixels > self.wildness**2 * spread)
        tame = int(wild.argmax()) if wild.any() else len(wild)
        return self.then(summary.bulk.including(outliers[:tame]))


def _scatter_in_float64(
    backend: Backend, centre: np.ndarray, spectra: Array, wanted: np.ndarray
) -> np.ndarray:
    """A covariance of real spectra has a condition number near 1e8, beyond float32."""
    if "float64" not in backend.xp.__array_namespace_info__().dtypes(device=device(spectra)):
        backend, spectra = select("numpy"), to_host(spectra)
    centre, wanted = (backend.upload(x.astype(np.float64)) for x in (centre, wanted))
    return to_host(backend.run(scatter_about, centre, spectra, wanted))
