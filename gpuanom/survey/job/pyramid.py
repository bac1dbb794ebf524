"""From the journal to ``score.tif``. Overviews keep each maximum, so targets stay visible."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from pathlib import Path

import numpy as np

from ...io.georeference import Georeference
from ...io.score_raster import cog
from ...io.score_raster.cog import decode, encode
from ...tiling.executor import Workers
from ...tiling.grid import BLOCK
from ...tiling.runner import Progress, each
from ...window import Shape, Window
from ..outputs import distribution
from ..outputs.coverage import Coverage
from ..results.journal import Journal

_HALF = BLOCK // 2


@dataclass(frozen=True)
class _Family:
    """Four blocks, and what is made from them."""

    pooled: bytes
    joined: list[tuple[int, int, bytes]]  # blocks that several tiles had a share of
    counts: np.ndarray | None


class _Level:
    """Where in the journal each block is. Tiles that share a block have each stored their part."""

    def __init__(self, shape: Shape, blocks: np.ndarray) -> None:
        self.grid = -(-shape[0] // BLOCK), -(-shape[1] // BLOCK)
        keys = blocks[:, 0] * self.grid[1] + blocks[:, 1]
        order = np.argsort(keys, kind="stable")
        self._keys, self._spans = keys[order], blocks[order, 2:]
        self.whole = np.zeros((*self.grid, 2), np.int64)  # offset and size
        self.whole[blocks[:, 0], blocks[:, 1]] = blocks[:, 2:]
        self.parents = np.unique(blocks[:, :2] // 2, axis=0)

    def parts(self, row: int, col: int) -> np.ndarray:
        if col >= self.grid[1]:
            return self._spans[:0]
        key = row * self.grid[1] + col
        first, last = np.searchsorted(self._keys, [key, key + 1])
        return self._spans[first:last]


def write_scores(
    path: Path,
    shape: Shape,
    place: Georeference,
    journal: Journal,
    workers: Workers,
    progress: Progress,
) -> tuple[Coverage, np.ndarray]:
    """Write the scores, and return where they are and their `distribution.counts`."""
    blocks, levels = journal.blocks, []
    coverage, counts = Coverage(blocks[:, :2]), distribution.counts(np.empty(0, np.float32))
    shapes = cog.level_shapes(shape)
    for number, level_shape in enumerate(shapes):
        level = _Level(level_shape, blocks)
        levels.append(level.whole)
        if 0 < number == len(shapes) - 1:  # the last overview, which nothing is made from
            break
        task = partial(_family, journal, level, None if number else coverage)
        families = each(workers, progress, f"overview 1:{2 << number}", task, level.parents)
        blocks = np.column_stack([level.parents, np.zeros_like(level.parents)])
        for parent, family in zip(range(len(blocks)), families, strict=True):
            blocks[parent, 2:] = journal.append(family.pooled), len(family.pooled)
            for row, col, data in family.joined:
                level.whole[row, col] = journal.append(data), len(data)
            if family.counts is not None:
                counts += family.counts

    spans = np.concatenate([level[level[..., 1] > 0] for level in reversed(levels)])
    stored = each(Workers(None, 1), progress, "writing", lambda span: journal.read(*span), spans)
    cog.write_cog(path, shape, place, [level[..., 1] for level in levels], stored)
    return coverage, counts


def _family(
    journal: Journal, level: _Level, coverage: Coverage | None, parent: np.ndarray
) -> _Family:
    pooled, joined, members = np.full((BLOCK, BLOCK), np.nan, np.float32), [], []
    for down, across in product((0, 1), repeat=2):
        row, col = 2 * int(parent[0]) + down, 2 * int(parent[1]) + across
        if not len(parts := level.parts(row, col)):
            continue
        scores = reduce(np.fmax, (decode(journal.read(*span)) for span in parts))
        if len(parts) > 1:
            joined.append((row, col, encode(scores)))
        rows = np.fmax(scores[::2], scores[1::2])
        quarter = pooled[Window(down * _HALF, across * _HALF, _HALF, _HALF).slices]
        np.fmax(rows[:, ::2], rows[:, 1::2], out=quarter)
        if coverage is not None:
            coverage.add(row, col, scores)
            members.append(scores)
    return _Family(encode(pooled), joined, distribution.counts(*members) if members else None)
