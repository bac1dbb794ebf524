"""A sample of small squares of an image, which does not depend on how it is tiled or stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import cut, namespace, to_host
from ...core.window import Shape, Window
from ..lattice import PATCH, middle_start, patch_count, patch_spacing
from ..protocol import Detector, FitPass, Tile, View
from ..validity.black import cells_with_signal

CELL = 8  # the side of a square: it shows the speckle, and little of the seabed's relief

_WANTED_CELLS = 512
_MIN_CELLS_FROM_A_PATCH = 4
_BLOCK = 1024  # an image no larger than this square is read whole
_MIN_PATCHES = 16
_ENOUGH_PATCHES = 8
_WANTED_ROWS = 16
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class Sample(NamedTuple):
    """Pixel values as they are stored, with NaN where they are not valid."""

    cells: np.ndarray  # (cells, CELL * CELL)
    rows: np.ndarray | None = None  # a few whole rows, if the image was read in one piece


@dataclass(frozen=True)
class SamplePass(FitPass[list[Sample]]):
    """Take cells from a fixed lattice of patches or, if `exhaustive`, from all over the image.

    `then` gets the sample, or None if the lattice met too little signal to go by.
    """

    shape: Shape  # the scene's own
    exhaustive: bool
    stored_in_lines: bool  # then a row of patches costs no more to read than one
    then: Callable[[Sample | None], Detector]

    def view(self, usual: View) -> View:
        """The scene is not resampled, since that would smooth away speckle and whole counts."""
        return replace(usual, shape=self.shape)

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        return list(self._patches)

    def summarise(self, tile: Tile) -> list[Sample]:
        xp = namespace(tile.pixels)
        values = xp.where(tile.valid, tile.pixels, math.nan)
        if self._reads_all:
            block = to_host(values)
            rows = block[:: max(len(block) // _WANTED_ROWS, 1)].copy()
            is_whole = block.shape == self.shape
            return [Sample(_cells(block, self._cells_from_a_patch), rows if is_whole else None)]
        places = [patch.within(tile.window) for patch in self._patches[tile.core]]
        patches = [cut(values, place) for place in places]
        sheet = to_host(xp.concat(patches, axis=1))  # one wait for them all
        return [
            Sample(_cells(sheet[:, left : left + PATCH], self._cells_from_a_patch))
            for left in range(0, sheet.shape[1], PATCH)
        ]

    def merge(self, earlier: list[Sample], later: list[Sample]) -> list[Sample]:
        earlier += later
        return earlier

    def solve(self, summary: list[Sample] | None) -> Detector:
        parts = summary or [Sample(np.empty((0, CELL * CELL), np.float32))]
        cells = np.concatenate([part.cells for part in parts])
        enough = _ENOUGH_PATCHES * self._cells_from_a_patch
        if not self._reads_all and cells_with_signal(cells).sum() < enough:
            return self.then(None)
        return self.then(Sample(cells, parts[0].rows))

    @property
    def _reads_all(self) -> bool:
        return self.exhaustive or self.shape[0] * self.shape[1] <= _BLOCK**2

    @cached_property
    def _cells_from_a_patch(self) -> int:
        patches = sum(map(len, self._patches.values()))
        return max(_WANTED_CELLS // patches, _MIN_CELLS_FROM_A_PATCH)

    @cached_property
    def _patches(self) -> dict[Window, list[Window]]:
        """The patches, by the window that they are read in."""
        whole = Window.whole(self.shape)
        if self._reads_all:
            blocks = [whole] if whole.size <= _BLOCK**2 else whole.split((_BLOCK, _BLOCK))
            return {block: [block] for block in blocks}
        spacing = patch_spacing(self.shape, patch_count(self.shape, _MIN_PATCHES))
        together = max(_BLOCK**2 // (PATCH * spacing), 1) if self.stored_in_lines else 1
        found = {}
        for strip in whole.split((spacing, together * spacing)):
            patches = [_middle_patch(square) for square in strip.split((spacing, spacing))]
            found[Window.around(patches)] = patches
        return found


def _middle_patch(square: Window) -> Window:
    top = middle_start(square.top, square.rows)
    left = middle_start(square.left, square.cols)
    return Window(top, left, PATCH, PATCH).clipped(square)


def _cells(patch: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` cells, spread over those that hold something other than zero or NaN."""
    padded = cut(patch, Window.whole(patch.shape).aligned(CELL), math.nan)
    strips = padded.reshape(-1, CELL, padded.shape[1])
    lit_columns = (np.abs(strips) > 0).any(axis=1)
    down, across = np.nonzero(lit_columns.reshape(len(strips), -1, CELL).any(axis=2))
    if len(down) > count:
        # Even steps could fall in line with the rows, and meet only a few ranges from the track.
        chosen = (np.arange(count) * _GOLDEN_RATIO % 1 * len(down)).astype(int)
        down = down[chosen]
        across = across[chosen]
    cells = strips.reshape(len(strips), CELL, -1, CELL)[down, :, across]
    return np.asarray(cells.reshape(-1, CELL * CELL))
