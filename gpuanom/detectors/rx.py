"""The `rx` method: each pixel's squared Mahalanobis distance from the whole scene."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from ..arrays import Array, namespace
from ..backend import Backend
from ..cells import Cell
from .features import Projection, Statistics
from .protocol import Detector, Scene, Tile
from .scale import TargetSize
from .spectral import Components, Spectral, guard_side, whitening

_FARTHEST = 1e15


def build(
    scene: Scene, *, target_size: TargetSize | None = None, components: Components = "all"
) -> Detector:
    guard = guard_side(target_size)  # it only separates contacts, and places their backgrounds
    return Rx(scene, components, Cell(guard + 4, guard))


@dataclass(frozen=True)
class _Distance:
    whiten: Projection

    def __call__(self, pixels: Array, backend: Backend) -> Array:
        features = self.whiten(pixels, backend)
        return namespace(features).sum(features * features, axis=0, keepdims=True)


@dataclass(frozen=True)
class Rx(Spectral):
    # One pixel can spoil only one direction of the covariance, so more is tolerated.
    wildness: ClassVar[float] = 100.0

    @property
    def halo(self) -> tuple[int, int]:
        return 0, 0

    @property
    def threshold(self) -> float:
        return distance_threshold(len(self.kept) or self.scene.bands, self.most_features)

    @property
    def _working_bytes(self) -> int:
        return 16

    def _fitted(self, statistics: Statistics) -> Self:
        if self.components == "all":
            whiten = Projection.of(whitening(statistics), statistics.mean)
        else:
            whiten, _ = statistics.components(self.components)
        return replace(self, condense=_Distance(replace(whiten, limit=_FARTHEST)))

    def _search(self, tile: Tile) -> Array:
        return tile.pixels[(0, *tile.local_core.slices)]


def distance_threshold(bands: int, most: int) -> float:
    return 5.0 * min(bands, most) + 50
