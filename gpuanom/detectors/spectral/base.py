"""What the spectral methods share: one pass for the scene's statistics, and their options."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, TypeAlias

from ...arrays import Array, full, namespace
from ...backend import Backend
from ...cells import Cell
from ...errors import OptionError
from ...ops.mirroring import mirrored
from ..account import Description
from ..pieces import reading_bytes
from ..protocol import Detector, FitPass, Scene, Tile, View
from ..scale import TargetSize, checked_size
from .features import Projection, Statistics
from .fill import Fill
from .moments import Moments, MomentsPass

Components: TypeAlias = int | Literal["all"]
Condense: TypeAlias = Callable[[Array, Backend], Array]

TARGET_SIZE, LARGEST_TARGET = 5, 50

_LARGE_SCENE, _LONG_ROW = 1 << 27, 1 << 15  # in values; such a scene is fitted on a sample of rows
_AMPLE_PIXELS_FOR_A_BAND = 100


@dataclass(frozen=True)
class Spectral(Detector):
    """A detector on features that `_fitted` derives from the scene's mean and covariance."""

    scene: Scene
    components: Components
    background: Cell  # its hole is the guard, which keeps a target out of its own background
    is_fitted: bool = field(default=False, kw_only=True)
    needs_every_row: bool = field(default=False, kw_only=True)
    kept: tuple[int, ...] = field(default=(), kw_only=True)  # indices of the bands that count
    condense: Condense | None = field(default=None, kw_only=True)  # None if nothing is searched
    fill: Fill | None = field(default=None, kw_only=True)

    wildness: ClassVar[float] = 25.0  # standard deviations in one band; real targets reach 12

    def __post_init__(self) -> None:
        counted = isinstance(self.components, Integral) and int(self.components) >= 1
        if not (counted or self.components == "all"):
            raise OptionError(
                f"components must be a positive whole number or 'all', not {self.components!r}"
            )

    @property
    def view(self) -> View:
        if not self.is_fitted:
            return View(self.scene.shape, unchecked=True)
        condense = self.condense or _no_features
        if self.fill:
            condense = partial(self.fill.left_out_of, condense)
        return View(self.scene.shape, condense=condense)

    @property
    def halo(self) -> tuple[int, int]:
        return self.background.reach, self.background.reach

    @property
    def separation(self) -> int:
        side = self.background.inner // 2 + 1
        return math.ceil(math.sqrt(2) * (side - 1))  # between opposite corners of a target

    @property
    def most_features(self) -> int:
        bands = self.scene.bands
        return bands if self.components == "all" else min(self.components, bands)

    @property
    def bytes_per_pixel(self) -> int:
        return reading_bytes(self.scene) + self._working_bytes

    def describe(self) -> Description:
        return Description((self.background.inner + 1) // 2)

    def next_pass(self) -> FitPass[Any] | None:
        if self.is_fitted:
            return None
        # Among nearly equal components, rounding would let the tiling choose which ones are kept.
        may_round = self.components == "all"
        return MomentsPass(self.scene, self.wildness, self._samples_rows, may_round, self._solved)

    def score(self, tile: Tile) -> Array:
        xp = namespace(tile.pixels)
        return xp.where(tile.valid[tile.local_core.slices], self._search(tile), math.nan)

    @property
    @abstractmethod
    def _working_bytes(self) -> int:
        """`bytes_per_pixel`, reading aside."""

    @abstractmethod
    def _search(self, tile: Tile) -> Array:
        """Scores of the core, from the features. Those of missing pixels are ignored."""

    @property
    def _samples_rows(self) -> bool:
        """A few leading components need only a sample, which saves more reading than halos add."""
        row = self.scene.shape[1] * self.scene.bands
        is_large = row >= _LONG_ROW and row * self.scene.shape[0] >= _LARGE_SCENE
        return is_large and self.components != "all" and not self.needs_every_row

    def _fitted(self, statistics: Statistics) -> Self:
        return replace(self, condense=self._whitening(statistics))

    def _whitening(self, statistics: Statistics) -> Projection:
        if self.components == "all":
            return statistics.whitening()
        return statistics.components(self.components)[0]

    def _solved(self, moments: Moments | None, fill: Fill | None) -> Self:
        statistics = None if moments is None else Statistics.of(moments)
        usable = statistics.pixels if statistics and len(statistics.kept) else 0
        if self._samples_rows and usable < _AMPLE_PIXELS_FOR_A_BAND * self.scene.bands:
            return replace(self, needs_every_row=True)
        done = replace(self, is_fitted=True, fill=fill)
        too_small = any(self.halo) and max(self.scene.shape) < self.background.outer
        if statistics is None or not usable or too_small:
            return done
        return replace(done, kept=tuple(statistics.kept.tolist()))._fitted(statistics)

    def _reflected(self, tile: Tile, planes: Array) -> Array:
        """The core and its whole halo, mirrored where that lies outside the scene."""
        needed = tile.core.grown(self.halo).within(tile.window)
        for axis, (start, stop) in enumerate(needed.ranges, planes.ndim - 2):
            if stop - start != planes.shape[axis]:
                planes = mirrored(planes, axis, start, stop)
        return planes


def _no_features(pixels: Array, backend: Backend) -> Array:
    """Every pixel is missing, so no tile is scored."""
    return full((1, *pixels.shape[1:]), math.nan, pixels)


def guard_side(target_size: TargetSize | None) -> int:
    """The side of a square that holds a target, whichever of the target's pixels is its centre."""
    sizes = checked_size(TARGET_SIZE if target_size is None else target_size, 0.5, LARGEST_TARGET)
    return 2 * max(round(sizes.max()), 2) - 1


def checked_test_cell(test_size: int, guard: int) -> Cell:
    if not (isinstance(test_size, Integral) and test_size % 2 and 1 <= test_size <= guard):
        raise OptionError(f"test_size must be an odd number from 1 to {guard}, not {test_size!r}")
    return Cell(int(test_size))


def checked_ring(guard: int, ring_width: int) -> Cell:
    if not (isinstance(ring_width, Integral) and 1 <= ring_width <= LARGEST_TARGET):
        raise OptionError(f"ring_width must be from 1 to {LARGEST_TARGET}, not {ring_width!r}")
    return Cell(guard + 2 * int(ring_width), guard)
