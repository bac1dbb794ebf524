"""What a worker does with one tile: read, score, encode, and sample it for the overview."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...contacts.patches import Lattice, shown
from ...detectors.protocol import Detector
from ...inputs.source import Source
from ...io.score_raster.cog import encode
from ...tiling.counting import no_counts
from ...tiling.grid import BLOCK
from ...tiling.runner import Devices, score_window
from ...window import Shape, Window
from ..results.journal import ScoredTile


@dataclass(frozen=True)
class TileTask:
    source: Source
    devices: Devices
    detector: Detector
    affordable: Shape  # a resumed run keeps its first tiles, which may be larger than this

    def __call__(self, window: Window) -> ScoredTile:
        started, watched = time.perf_counter(), _Watched(self.source, window)
        pieces = [
            piece
            for part in window.split(self.affordable)
            for piece in score_window(watched, self.devices, self.detector, True, part)
        ]
        scored = time.perf_counter()
        blocks = [
            x for part, scores, _ in pieces if scores is not None for x in _blocks(part, scores)
        ]
        counts = sum((piece.tally.counts() for piece in pieces), no_counts())
        seconds = watched.seconds, scored - started - watched.seconds, time.perf_counter() - scored
        return ScoredTile(window, blocks, counts, watched.samples.astype("<f4").tobytes(), seconds)


class _Watched:
    """A source whose reads are timed and sampled, so that the overview needs no pass of its own."""

    def __init__(self, source: Source, core: Window) -> None:
        self._source, self._core, self.scene = source, core, source.scene
        self._lattice, self.seconds = Lattice.over(source.scene), 0.0
        self.samples = self._lattice.blank(core)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def read(self, window: Window, scale: float = 1.0) -> tuple[np.ndarray, list[np.ndarray]]:
        started = time.perf_counter()
        pixels, masks = self._source.read(window, scale)
        self.seconds += time.perf_counter() - started
        part = window.clipped(self._core)
        if (points := self._lattice.points(part)).size:
            where = points.within(self._lattice.points(self._core)).slices
            self.samples[:, *where] = shown(pixels, masks, self._lattice.picks(part, window))
        return pixels, masks


def _blocks(window: Window, scores: np.ndarray) -> list[tuple[int, int, bytes]]:
    blocks = []
    for row in range(window.top // BLOCK, -(-window.bottom // BLOCK)):
        for col in range(window.left // BLOCK, -(-window.right // BLOCK)):
            block = Window(row * BLOCK, col * BLOCK, BLOCK, BLOCK)
            part = block.clipped(window)
            values = scores[part.within(window).slices]
            if np.isnan(values[0, 0]) and np.isnan(values).all():
                continue
            if part != block:
                values, inside = np.full(block.shape, np.nan, np.float32), values
                values[part.within(block).slices] = inside
            blocks.append((row, col, encode(values)))
    return blocks
