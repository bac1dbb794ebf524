"""Measuring each contact: the size of its object, and whether it lies near unsearched ground."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..inputs.source import Source
from ..io.score_raster.reader import SavedScores
from ..tiling.executor import Workers
from ..tiling.runner import Progress, each
from ..window import Shape
from . import sizes
from .patches import affordable_step, by_block, patches


def measure(
    scores: SavedScores,
    source: Source | None,
    peaks: np.ndarray,
    separation: Shape,
    workers: Workers,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's `sizes.extent` as ``(n, 2)``, and whether its peak is near an edge."""
    order, groups = by_block(peaks)
    task = partial(_measured, scores, source, separation)
    results = each(workers, progress, "measuring", task, groups)
    measures = np.empty((len(peaks), 3))
    measures[order] = np.concatenate([np.empty((0, 3)), *results])
    return measures[:, :2], measures[:, 2] > 0


def _measured(
    scores: SavedScores, source: Source | None, separation: Shape, places: list[list[int]]
) -> np.ndarray:
    measures = np.full((len(places), 3), np.nan)
    around = patches(scores, places, (2 * separation[0] + 1, 2 * separation[1] + 1))
    measures[:, 2] = np.concatenate([np.isnan(some).any(axis=(1, 2, 3)) for some in around])
    if source is not None:
        shape = sizes.surroundings(separation)
        step = affordable_step(shape)
        extents = [sizes.extent(some) for some in patches(source, places, shape, step)]
        measures[:, :2] = step * np.concatenate(extents)
    return measures
