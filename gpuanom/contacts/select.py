"""Choosing contacts from saved scores, and measuring each."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..api.contacts import check_selection, search
from ..errors import InputError, OptionError
from ..inputs.source import Source
from ..io.score_raster.reader import SavedScores
from ..survey.outputs.distribution import edge_under
from ..survey.results.record import Record
from ..tiling.executor import Workers
from ..tiling.runner import Progress, each
from ..window import Shape
from . import sizes
from .patches import affordable_step, by_block, patches

MOST_CONTACTS = 100_000

_SEARCH_TILE = (1024, 1024)
_PIXELS_FOR_A_PEAK = (32, 256)  # guesses, tried in turn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    threshold: float | None = None
    top: int | None = None
    per_km2: float | None = None

    def __post_init__(self) -> None:
        check_selection(self.threshold, self.top)
        if self.per_km2 is not None and not 0 <= self.per_km2 < math.inf:
            raise OptionError(f"per_km2 must be a number of contacts, not {self.per_km2}")

    def check_area(self, is_known: bool) -> None:
        if self.per_km2 is not None and not is_known:
            raise InputError("has no CRS to measure km2 in; choose by --threshold or --top")


def choose(
    scores: SavedScores, run: Record, selection: Selection, workers: Workers
) -> tuple[np.ndarray, Record]:
    """The ranked peaks, and what the run's record should say of them."""
    threshold, top = selection.threshold, selection.top
    if selection.per_km2 is not None:
        selection.check_area(run["searched_km2"] is not None)
        allowed = round(selection.per_km2 * run["searched_km2"])
        top = allowed if top is None else min(top, allowed)
    if threshold is None and top is None:
        threshold = float(run["default_threshold"])

    # Only a count that the user gave may pass the cap. One more shows whether the cap was met.
    is_guarded = selection.top is None and (top is None or top > MOST_CONTACTS)
    most = MOST_CONTACTS + 1 if is_guarded else top
    peaks = _strongest(scores, run, -math.inf if threshold is None else threshold, most, workers)
    if capped := is_guarded and len(peaks) > MOST_CONTACTS:
        peaks = peaks[:MOST_CONTACTS]
        log.warning(
            "%s has more than %s contacts; keeping the strongest, which score %.4g or more",
            run["input"],
            f"{MOST_CONTACTS:,}",
            peaks["score"][-1],
        )
    facts = {"threshold": threshold, "top": selection.top, "per_km2": selection.per_km2}
    return peaks, facts | {"contacts": len(peaks), "capped": capped}


def _strongest(
    scores: SavedScores, run: Record, threshold: float, most: int | None, workers: Workers
) -> np.ndarray:
    """A search above a higher threshold is far quicker, and the same if it finds enough."""
    whole, (down, across) = scores.whole, run["separation"]
    guesses = {
        edge_under(**run["distribution"], pixels=x * (most or 0)) for x in _PIXELS_FOR_A_PEAK
    }
    for least in [*sorted((x for x in guesses if most and x > threshold), reverse=True), threshold]:
        cores = whole.split(_SEARCH_TILE)
        peaks = search(
            scores.values, whole, cores, (down, across), least, most, workers, scores.reaching
        )
        if len(peaks) == most:
            break
    return peaks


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
