"""A scene's typical brightness, which neither the tiling nor a wild pixel can move."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Array, cut, namespace, to_host
from ...errors import InputError
from ...window import Shape, Window
from ..protocol import Detector, FitPass, Tile

_BLOCK = 1024
_PATCH = 64
_PIXELS_FOR_A_PATCH = 1 << 18
_FEWEST_PATCHES, _MOST_PATCHES = 16, 256
_ENOUGH_PATCHES = 8
# Values under this share of the brightest twentieth are the noise that JPEG leaves in black.
_NOISE, _BRIGHT = 0.05, 0.05
_MOST_NEGATIVE = 0.1  # a few negative values are overshoot from resampling
_TOO_FEW_TO_SEARCH = 100


class _Patch(NamedTuple):
    level: float  # the median, or the other quantile that was asked for, of the lit values
    lit: int
    positive: int
    negative: int


@dataclass(frozen=True)
class LevelPass(FitPass[list[_Patch]]):
    """The median positive amplitude, from a fixed lattice of patches or, failing that, all pixels.

    `then` gets the level, which is zero if the scene has no positive value, or None if the lattice
    met too little data and an exhaustive pass is needed.
    """

    shape: Shape
    exhaustive: bool
    stored_in_lines: bool  # then a row of patches costs no more to read than one
    amplitude: Callable[[Tile], Array]
    then: Callable[[float | None], Detector]
    brighter: float = 0.5  # the share of the lit values that lie above the level

    @property
    def _reads_all(self) -> bool:
        return self.exhaustive or self.shape[0] * self.shape[1] <= _BLOCK**2

    @cached_property
    def _patches(self) -> dict[Window, list[Window]]:
        """By the window that they are read in."""
        whole = Window.whole(self.shape)
        if self._reads_all:
            blocks = [whole] if whole.size <= _BLOCK**2 else whole.split((_BLOCK, _BLOCK))
            return {block: [block] for block in blocks}
        count = min(max(whole.size // _PIXELS_FOR_A_PATCH, _FEWEST_PATCHES), _MOST_PATCHES)
        spacing = math.ceil(max(math.sqrt(whole.size / count), max(self.shape) / count))
        together = max(_BLOCK**2 // (_PATCH * spacing), 1) if self.stored_in_lines else 1
        found = {}
        for strip in whole.split((spacing, together * spacing)):
            first, *_ = patches = [_middle_patch(cell) for cell in strip.split((spacing, spacing))]
            found[first._replace(cols=patches[-1].right - first.left)] = patches
        return found

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        return list(self._patches)

    def summarise(self, tile: Tile) -> list[_Patch]:
        values = self.amplitude(tile)
        if self._reads_all:
            return [self._measured(values)]
        patches = [cut(values, patch.within(tile.window)) for patch in self._patches[tile.core]]
        sheet = to_host(namespace(values).concat(patches, axis=1))  # one wait for them all
        return [
            self._measured(sheet[:, at : at + _PATCH]) for at in range(0, sheet.shape[1], _PATCH)
        ]

    def _measured(self, values: Array) -> _Patch:
        xp = namespace(values)
        positive, negative = int(xp.count_nonzero(values > 0)), int(xp.count_nonzero(values < 0))
        ordered = xp.sort(xp.reshape(values, (-1,)), stable=False)
        lit = int(xp.count_nonzero(values > _NOISE * ordered[-1 - int(positive * _BRIGHT)]))
        level = float(ordered[-1 - int(lit * self.brighter)])
        return _Patch(level, lit if positive else 0, positive, negative)

    def merge(self, earlier: list[_Patch], later: list[_Patch]) -> list[_Patch]:
        earlier += later
        return earlier

    def solve(self, summary: list[_Patch] | None) -> Detector:
        patches = sorted(patch for patch in summary or [] if patch.positive or patch.negative)
        if len(patches) < _ENOUGH_PATCHES and not self._reads_all:
            return self.then(None)
        if not patches:
            return self.then(0.0)
        negatives = sum(patch.negative for patch in patches)
        share = negatives / (negatives + sum(patch.positive for patch in patches))
        if share > _MOST_NEGATIVE:
            if negatives / share < _TOO_FEW_TO_SEARCH:
                return self.then(0.0)
            raise InputError(
                f"{share:.0%} of the values are negative, so they are not amplitudes; "
                "use --decibels if they are in dB, or --nodata if they mark missing data"
            )
        least = _NOISE * _quantile(patches, 1 - _BRIGHT)
        lit = [patch for patch in patches if patch.level >= least]
        return self.then(_quantile(lit, 1 - self.brighter))


def _quantile(patches: list[_Patch], share: float) -> float:
    counts = np.cumsum([patch.lit for patch in patches])
    return patches[int(np.searchsorted(counts, counts[-1] * share))].level


def _middle_patch(cell: Window) -> Window:
    top, left = cell.top + (cell.rows - _PATCH) // 2, cell.left + (cell.cols - _PATCH) // 2
    return Window(top, left, _PATCH, _PATCH).clipped(cell)
