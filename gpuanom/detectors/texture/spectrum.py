"""A wavelet spectrum, dressed as a detector so that the runner can tile it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Array, cut
from ...errors import OptionError
from ...ops.local_power import totals
from ...ops.spectrum import CONTEXT, Estimator
from ...window import Shape, Window
from ..account import Description
from ..protocol import Detector, FitPass, Tile, View

_MOST_VALUES = 1 << 30


@dataclass(frozen=True)
class Spectrum(Detector):
    """Its scores have a channel axis. All tiles share the weights of the whole image."""

    grid: View
    estimator: Estimator
    tile: Shape
    threads: int = 1  # within a tile
    means: np.ndarray | None = None

    def __post_init__(self) -> None:
        channels = self.estimator.basis.channels
        if channels * math.prod(self.read) > _MOST_VALUES:
            raise OptionError(
                f"a tile with its halo would hold {self.read[0]} x {self.read[1]} x {channels} "
                "values, and the limit is 2^30; use fewer levels or smaller tiles"
            )

    @property
    def read(self) -> list[int]:
        """The sides of the largest tile, with its halo."""
        sides = zip(self.tile, self.halo, self.grid.shape, strict=True)
        return [min(side + 2 * halo, length) for side, halo, length in sides]

    @property
    def view(self) -> View:
        return self.grid

    @property
    def halo(self) -> Shape:
        return CONTEXT + self.estimator.reach, CONTEXT + self.estimator.reach

    @property
    def bytes_per_pixel(self) -> int:
        return 48 * self.estimator.basis.channels

    @property
    def threshold(self) -> float:
        return np.inf

    @property
    def separation(self) -> int:
        return 1

    def describe(self) -> Description:
        return Description(self.estimator.window)

    def next_pass(self) -> FitPass[Any] | None:
        return _MeanPower(self) if self.means is None else None

    def score(self, tile: Tile) -> Array:
        assert self.means is not None
        power = self.estimator.power(tile.pixels, tile.valid, tile.backend)
        around = tile.local_core.grown((CONTEXT, CONTEXT)).clipped(Window.whole(power.shape))
        return self.estimator.spectrum(
            cut(power, around),
            cut(tile.valid, around),
            self.means,
            tile.local_core.within(around),
            tile.backend,
            self.threads,
        )


@dataclass(frozen=True)
class _MeanPower(FitPass[np.ndarray]):
    """A summary is each channel's sum, and then the count of valid pixels."""

    spectrum: Spectrum

    @property
    def halo(self) -> Shape:
        return self.spectrum.estimator.reach, self.spectrum.estimator.reach

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        return Window.whole(self.spectrum.grid.shape).split(self.spectrum.tile)

    def summarise(self, tile: Tile) -> np.ndarray:
        power = self.spectrum.estimator.power(tile.pixels, tile.valid, tile.backend)
        count = int(tile.backend.xp.count_nonzero(cut(tile.valid, tile.local_core)))
        return np.append(totals(cut(power, tile.local_core)), count)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        earlier += later
        return earlier

    def solve(self, summary: np.ndarray | None) -> Detector:
        channels = self.spectrum.estimator.basis.channels
        means = np.zeros(channels) if summary is None else summary[:-1] / summary[-1]
        return replace(self.spectrum, means=means)
