"""Choosing contacts from saved scores, and measuring each."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from ..api.contacts import SEARCH_TILE, check_selection, search
from ..errors import InputError, OptionError
from ..io.scores import SavedScores
from ..tiling.executor import Workers
from ..tiling.grid import BLOCK
from ..tiling.runner import Progress, each
from ..window import Shape, Window
from .record import Record

MOST_CONTACTS = 100_000

_NEIGHBOURS = np.ones((3, 3), bool)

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


def choose(
    scores: SavedScores, run: Record, selection: Selection, workers: Workers
) -> tuple[np.ndarray, Record]:
    """The ranked peaks, and what the run's record should say of them."""
    threshold, top = selection.threshold, selection.top
    if selection.per_km2 is not None:
        if run["searched_km2"] is None:
            raise InputError("has no CRS to measure km2 in; choose by --threshold or --top")
        allowed = round(selection.per_km2 * run["searched_km2"])
        top = allowed if top is None else min(top, allowed)
    if threshold is None and top is None:
        threshold = float(run["default_threshold"])

    # Only a count that the user gave may pass the cap. One more shows whether the cap was met.
    is_guarded = selection.top is None and (top is None or top > MOST_CONTACTS)
    most = MOST_CONTACTS + 1 if is_guarded else top
    cores, (down, across) = scores.whole.split(SEARCH_TILE), run["separation"]
    peaks: np.ndarray = search(
        scores.values,
        scores.whole,
        cores,
        (down, across),
        threshold,
        most,
        workers,
        scores.reaching,
    )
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


def reading_order(peaks: np.ndarray) -> np.ndarray:
    """Indices that go through the peaks block by block, so that each block is decoded once."""
    return np.lexsort((peaks["col"], peaks["row"] // BLOCK))


def measure(
    scores: SavedScores, peaks: np.ndarray, separation: Shape, workers: Workers, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Each peak's longest extent as ``(n, 2)`` rows and columns, and whether it is near an edge."""
    order = reading_order(peaks)
    places = np.column_stack([peaks["row"], peaks["col"]])[order].tolist()
    by_block = groupby(places, lambda place: (place[0] // BLOCK, place[1] // BLOCK))
    groups = [list(group) for _, group in by_block]
    results = each(workers, progress, "measuring", partial(_measured, scores, separation), groups)
    measures = np.empty((len(peaks), 3))
    measures[order] = np.concatenate([np.empty((0, 3)), *results])
    return measures[:, :2], measures[:, 2] > 0


def _measured(scores: SavedScores, separation: Shape, places: list[list[int]]) -> np.ndarray:
    (top, left), (bottom, right) = np.min(places, axis=0).tolist(), np.max(places, axis=0).tolist()
    window = Window(top, left, bottom + 1 - top, right + 1 - left).grown(separation)
    inside = window.clipped(scores.whole)
    values = np.full(window.shape, np.nan, np.float32)
    values[inside.within(window).slices] = scores.values(inside)
    patches = (
        values[Window(row, col, 1, 1).grown(separation).within(window).slices]
        for row, col in places
    )
    return np.array([(*_extent(patch), np.isnan(patch).any()) for patch in patches])


def _extent(patch: np.ndarray) -> tuple[float, float]:
    """The long axis of the central peak, cut halfway between its top and its surroundings."""
    from scipy.ndimage import label

    centre = patch.shape[0] // 2, patch.shape[1] // 2
    around, peak = np.sort(patch[patch == patch]), float(patch[centre])
    halfway = (peak + float(around[len(around) // 4])) / 2
    regions, _ = label(patch >= min(peak, halfway), _NEIGHBOURS)
    rows, cols = (x - x.mean() for x in np.nonzero(regions == regions[centre]))
    angle = math.atan2(2 * rows @ cols, rows @ rows - cols @ cols) / 2
    down, across = math.cos(angle), math.sin(angle)
    length = float(np.ptp(rows * down + cols * across)) + 1
    return length * down, length * across
