"""The `semip` method: Rosario's semiparametric test, on angles between whitened spectra."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from ...arrays import Array, namespace
from ...cells import SEPARATED, Cell, SemipCells
from ...checks import as_listed, not_negative
from ...errors import InputError, OptionError
from ...ops.logistic import fit_pairs
from ...ops.semip import pooled, semip_scores
from ...window import Shape
from ..protocol import Detector, Scene, Tile
from ..scale import TargetSize
from .base import Components, Spectral, checked_test_cell, guard_side
from .features import Statistics

_STATISTICS = ("divergence", "chi2")

# The angles, in radians, of a pixel that about 3 in 1,000 of a real background outscore.
_SPREAD, _SHIFT, _SHIFT_OF_RAW_SPECTRA = 0.13, 0.525, 0.43
_ENOUGH_FEATURES = 16


def build(
    scene: Scene,
    *,
    target_size: TargetSize | None = None,
    components: Components = 16,
    tau: float = 0.2,
    statistic: str = "divergence",
    test_size: int = 1,
    pooling: float | None = None,
) -> Detector:
    statistic = as_listed(statistic, _STATISTICS)
    if statistic not in _STATISTICS:
        raise OptionError(f"statistic must be {' or '.join(_STATISTICS)}, not {statistic!r}")
    if components == "all" and scene.bands == 1:
        raise InputError("has one band, and angles between raw spectra need at least two")
    guard = guard_side(target_size)
    test = checked_test_cell(test_size, guard)
    cells = SemipCells(test, Cell(guard + 2, guard), Cell(guard + 6, guard + 2))
    background = Cell(cells.variability.outer, guard)
    wants_chi2 = statistic == "chi2"
    if pooling is None:
        pooling = 0.0 if wants_chi2 else 0.5
    tau, pooling = not_negative(tau, "tau"), not_negative(pooling, "pooling")
    if pooling > 1:
        raise OptionError(f"pooling must be at most 1, not {pooling!r}")
    return Semip(scene, components, background, cells, tau, wants_chi2, pooling)


@dataclass(frozen=True)
class Semip(Spectral):
    cells: SemipCells
    tau: float
    wants_chi2: bool
    pooling: float  # how far a score is raised towards the mean of those around it
    lift: float = 0.0  # one more coordinate, the same for all, which lets angles see length too

    @property
    def halo(self) -> Shape:
        reach = self.background.reach + (1 if self.pooling else 0)
        return reach, reach

    @property
    def threshold(self) -> float:
        """The score of a borderline pixel, which follows the window, `tau` and the statistic."""
        shift = _SHIFT_OF_RAW_SPECTRA
        if self.components != "all":  # with few features, chance alone gives wider angles
            shift = _SHIFT * max(_ENOUGH_FEATURES / self.most_features, 1) ** 0.1
        size = self.cells.variability.size
        angles = _SPREAD * ndtri((np.arange(size)[None] + 0.5) / size)
        _, _, chi2, divergence = fit_pairs.definition(angles + shift, angles, self.tau)[:, 0]
        return float(f"{min(chi2 if self.wants_chi2 else divergence, SEPARATED / 100):.2g}")

    @property
    def _working_bytes(self) -> int:
        return 16 * (self.most_features + 3) + 3 * self.cells.variability.size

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
        inverse_length = xp.sqrt(energy) / energy  # NaN where a pixel is missing
        scores = tile.backend.run(
            semip_scores, features, inverse_length, self.cells, self.tau, self.wants_chi2
        )
        # A target's edge pixels are mixed and score low, but lie beside pixels that score high.
        return tile.backend.run(pooled, scores, self.pooling) if self.pooling else scores
