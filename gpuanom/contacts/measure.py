"""Whether a contact lies near unsearched ground, from saved scores."""

from __future__ import annotations

import numpy as np

from ..core.window import Shape
from ..inputs.source import Source
from ..tiling.executor import Workers
from .patches import patches, places_of, storage_order

_PEAKS_IN_A_TASK = 64


def near_edge(scores: Source, peaks: np.ndarray, separation: Shape, workers: Workers) -> np.ndarray:
    """Whether the border, or an unsearched pixel, lies within `separation` of each peak."""
    box = 2 * separation[0] + 1, 2 * separation[1] + 1
    places = places_of(peaks)

    def have_gaps(some: np.ndarray) -> list[bool]:
        stacks = patches(scores, places[some], box)
        return [gap for stack in stacks for gap in np.isnan(stack).any(axis=(1, 2, 3))]

    order = storage_order(places, scores.scene)
    tasks = np.array_split(order, len(order) // _PEAKS_IN_A_TASK + 1)
    found = np.empty(len(peaks), bool)
    found[order] = np.concatenate(list(workers.map(have_gaps, tasks)))
    return found
