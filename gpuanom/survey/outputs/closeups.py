"""One sweep over the input for all that is read around contacts: sizes, chips and spectra."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...contacts import sizes
from ...contacts.patches import affordable_step, middles, patches, places_of, storage_order
from ...core.window import Shape
from ...inputs.source import Source
from ...io.sources import FileSource
from ...tiling.executor import Workers
from ...tiling.runner import Progress, each
from ..results.run import Run
from .pictures import CHIPS_TO_A_SHEET, MAX_CHIPS, ChipSheets, chip_shape
from .spectra import MAX_SPECTRA, read_spectra

_MAX_SHEETS_IN_A_TASK = 8
_TASKS_FOR_A_THREAD = 4


class Chips(NamedTuple):
    sheets: list[bytes]  # JPEG
    slots: np.ndarray  # where each of the strongest contacts is, counting through the sheets
    subject: str  # what they show


@dataclass(frozen=True)
class Closeups:
    """What the surroundings of contacts show. Arrays are in order of rank."""

    extents: np.ndarray  # (n, 2), as `sizes.extent` gives them; NaN without the input
    chips: Chips
    spectra: np.ndarray | None  # of the strongest contacts, as `read_spectra` gives them


class _Part(NamedTuple):
    extents: np.ndarray
    sheets: list[bytes]
    spectra: np.ndarray | None


def read_closeups(
    source: FileSource | None,
    scores: Source | None,
    peaks: np.ndarray,
    run: Run,
    workers: Workers,
    progress: Progress,
) -> Closeups:
    """Visit ranked peaks in the order of the storage. With no `source`, chips show the `scores`."""
    extents = np.full((len(peaks), 2), np.nan)
    pictured = source.pictured() if source else scores
    if pictured is None:  # one black sheet serves them all
        blank = ChipSheets()
        blank.add(np.zeros((1, 1, 1, 1), np.float32))
        slots = np.zeros(min(len(peaks), MAX_CHIPS), int)
        chips = Chips(blank.jpegs(), slots, "nothing, since the input has gone")
        return Closeups(extents, chips, None)
    places = places_of(peaks)
    if source is None:
        places = places[:MAX_CHIPS]
    if source and source.storage.decoding.is_sequential:
        # Any step back would decode the file from its start.
        order = np.lexsort(places.T[::-1])
        workers = Workers(None, 1)
    else:
        order = storage_order(places, (source or pictured).scene)

    spectra = None
    if source and run.spectra:
        spectra = np.empty((min(len(peaks), MAX_SPECTRA), 2, source.scene.bands), np.float32)
    sheets = []
    tasks = _tasks(order, workers.count)
    read = partial(_read, source, pictured, places, run)
    parts = each(workers, progress, "measuring", read, tasks)
    for part, ranks in zip(parts, tasks, strict=True):
        extents[ranks] = part.extents
        sheets += part.sheets
        if spectra is not None:
            spectra[ranks[ranks < MAX_SPECTRA]] = part.spectra
    slots = np.argsort(order[order < MAX_CHIPS])
    return Closeups(extents, Chips(sheets, slots, "the input" if source else "the scores"), spectra)


def _tasks(order: np.ndarray, threads: int) -> list[np.ndarray]:
    """`order` in runs, each of which has chips for whole sheets."""
    with_chips = np.flatnonzero(order < MAX_CHIPS)
    sheets = len(with_chips) // (CHIPS_TO_A_SHEET * _TASKS_FOR_A_THREAD * threads)
    step = CHIPS_TO_A_SHEET * min(max(sheets, 1), _MAX_SHEETS_IN_A_TASK)
    return np.split(order, with_chips[step::step]) if len(order) else []


def _read(
    source: FileSource | None, pictured: Source, all_places: np.ndarray, run: Run, ranks: np.ndarray
) -> _Part:
    """The close-ups of the contacts with these ranks, which count from 0."""
    places = all_places[ranks]
    for_chip = chip_shape(run.separation)
    step = affordable_step(for_chip)
    for_size = sizes.surroundings(run.separation)
    extents = np.full((len(ranks), 2), np.nan)
    sheets = ChipSheets()
    done = 0
    for stack in patches(pictured, places, for_chip, step, run.target_scale):
        some = slice(done, done + len(stack))
        done = some.stop
        sheets.add(stack[ranks[some] < MAX_CHIPS])
        if source is None:
            continue
        if step == 1:  # a chip shows more than a size needs
            extents[some] = sizes.extent(middles(stack, for_size))
        else:
            extents[some] = _large_extents(pictured, places[some], for_size, run.target_scale)
    spectra = None
    if source and run.spectra:
        spectra = read_spectra(source, places[ranks < MAX_SPECTRA], run.spectra)
    return _Part(extents, sheets.jpegs(), spectra)


def _large_extents(source: Source, places: np.ndarray, shape: Shape, scale: float) -> np.ndarray:
    """From patches of their own, since a large chip lacks most of its pixels."""
    step = affordable_step(shape)
    extents = [sizes.extent(stack) for stack in patches(source, places, shape, step, scale)]
    return np.asarray(step * np.concatenate(extents))
