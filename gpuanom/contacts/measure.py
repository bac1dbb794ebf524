"""Measuring each contact: the size of its object, and whether it lies near unsearched ground."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..inputs.source import Source
from ..tiling.executor import Workers
from ..tiling.runner import Progress, each
from ..window import Shape
from . import sizes
from .patches import affordable_step, by_block, patches


def measure(
    source: Source | None,
    peaks: np.ndarray,
    separation: Shape,
    workers: Workers,
    progress: Progress,
) -> np.ndarray:
    """Each object's `sizes.extent` as ``(n, 2)``, or NaN with no source."""
    extents = np.full((len(peaks), 2), np.nan)
    if source is not None:
        order, groups = by_block(peaks)
        results = each(
            workers, progress, "measuring", partial(_extents, source, separation), groups
        )
        extents[order] = np.concatenate([np.empty((0, 2)), *results])
    return extents


def near_edge(scores: Source, peaks: np.ndarray, separation: Shape, workers: Workers) -> np.ndarray:
    """Whether the border, or an unsearched pixel, lies within `separation` of each peak."""
    box = 2 * separation[0] + 1, 2 * separation[1] + 1

    def have_gaps(places: list[list[int]]) -> np.ndarray:
        return np.concatenate(
            [np.isnan(x).any(axis=(1, 2, 3)) for x in patches(scores, places, box)]
        )

    order, groups = by_block(peaks)
    found = np.empty(len(peaks), bool)
    found[order] = np.concatenate([np.empty(0, bool), *workers.map(have_gaps, groups)])
    return found


def _extents(source: Source, separation: Shape, places: list[list[int]]) -> np.ndarray:
    shape = sizes.surroundings(separation)
    step = affordable_step(shape)
    extents = [sizes.extent(some) for some in patches(source, places, shape, step)]
    return np.asarray(step * np.concatenate(extents))
