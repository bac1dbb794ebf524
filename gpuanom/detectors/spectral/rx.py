"""The `rx` method: each pixel's squared Mahalanobis distance from the whole scene."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from ...arrays import Array
from ...cells import Cell
from ..protocol import Detector, Scene, Tile
from ..scale import TargetSize
from .base import Components, Spectral, guard_side
from .features import Statistics

_FARTHEST = 1e15


def build(
    scene: Scene, *, target_size: TargetSize | None = None, components: Components = "all"
) -> Detector:
    guard = guard_side(target_size)  # it only separates contacts, and places their backgrounds
    return Rx(scene, components, Cell(guard + 4, guard))


@dataclass(frozen=True)
class Rx(Spectral):
    # One pixel can spoil only one direction of the covariance, so more is tolerated.
    wildness: ClassVar[float] = 200.0

    @property
    def halo(self) -> tuple[int, int]:
        return 0, 0

    @property
    def threshold(self) -> float:
        return 5.0 * self.most_features + 50  # about one background pixel in 1,000 passes

    @property
    def _working_bytes(self) -> int:
        return 16

    def _fitted(self, statistics: Statistics) -> Self:
        distance = replace(self._whitening(statistics), limit=_FARTHEST, summed=True)
        return replace(self, condense=distance)

    def _search(self, tile: Tile) -> Array:
        return tile.pixels[(0, *tile.local_core.slices)]
