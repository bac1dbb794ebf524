"""The `semip` method: Rosario's semiparametric test, on angles between whitened spectra."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

from ..arrays import Array, namespace
from ..cells import Cell, SemipCells
from ..errors import InputError, OptionError
from ..ops.semip import semip_scores
from .features import Statistics
from .protocol import Detector, Scene, Tile
from .scale import TargetSize
from .spectral import Components, Spectral, checked_test_cell, guard_side

_STATISTICS = ("divergence", "chi2")
_SEPARATED = 1e30  # for an infinite score, which tables and JSON cannot hold


def build(
    scene: Scene,
    *,
    target_size: TargetSize | None = None,
    components: Components = 16,
    tau: float = 0.2,
    statistic: str = "divergence",
    test_size: int = 1,
) -> Detector:
    if statistic not in _STATISTICS:
        raise OptionError(f"statistic must be {' or '.join(_STATISTICS)}, not {statistic!r}")
    if components == "all" and scene.bands == 1:
        raise InputError("has one band, and angles between raw spectra need at least two")
    guard = guard_side(target_size)
    test = checked_test_cell(test_size, guard)
    cells = SemipCells(test, Cell(guard + 2, guard), Cell(guard + 6, guard + 2))
    background = Cell(cells.variability.outer, guard)
    return Semip(scene, components, background, cells, checked_tau(tau), statistic == "chi2")


def checked_tau(tau: float) -> float:
    if not (isinstance(tau, Real) and 0 <= tau < math.inf):
        raise OptionError(f"tau must be a finite number that is not negative, not {tau!r}")
    return float(tau)


@dataclass(frozen=True)
class Semip(Spectral):
    cells: SemipCells
    tau: float
    wants_chi2: bool
    lift: float = 0.0  # one more coordinate, the same for all, which lets angles see length too

    @property
    def threshold(self) -> float:
        # The score grows with the samples. With 104, one background pixel in 1,000 passes this.
        return 1.6 * self.cells.variability.size

    @property
    def _working_bytes(self) -> int:
        return 20 * (self.most_features + 2) + 64

    def _fitted(self, statistics: Statistics) -> Self:
        if self.components == "all":
            return replace(self, condense=statistics.spectra())
        projection, variance = statistics.components(self.components)
        return replace(self, condense=projection, lift=2 * math.sqrt(variance))

    def _search(self, tile: Tile) -> Array:
        xp = namespace(tile.pixels)
        lift = self.lift * xp.astype(tile.valid, xp.float32)
        features = self._reflected(tile, xp.concat([tile.pixels, lift[None, ...]]))
        energy = xp.sum(features * features, axis=0)
        inverse_length = xp.where(energy > 0, 1 / xp.sqrt(energy), math.nan)
        scores = tile.backend.run(
            semip_scores, features, inverse_length, self.cells, self.tau, self.wants_chi2
        )
        return xp.clip(scores, max=_SEPARATED)
