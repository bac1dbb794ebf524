"""Fit a detector to a source, then score it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from ..arrays import Array, to_host
from ..backend import Backend
from ..detectors.protocol import Detector, FitPass
from ..window import Shape, Window
from .executor import Workers
from .loading import Loader
from .source import Source

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # the stage, tasks done, tasks in all

_SMALLEST_SPLIT = 64
_HEAP_HINT = 31 << 20


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Runner:
    source: Source
    backend: Backend
    tile: Shape
    workers: Workers
    progress: Progress = silent

    def fit(self, detector: Detector) -> Detector:
        while (fit_pass := detector.next_pass()) is not None:
            loader = Loader(self.source, detector.view, self.backend)
            rows, cols = (
                max(side * viewed // length, 1)
                for side, viewed, length in zip(
                    self.tile, detector.view.shape, self.source.scene.shape, strict=True
                )
            )
            cores = fit_pass.windows(Window.whole(detector.view.shape).split((rows, cols)))
            results = self._each("fitting", partial(_summarise, loader, fit_pass), cores)
            summaries = (summary for summary in results if summary is not None)
            first = next(summaries, None)
            detector = fit_pass.solve(reduce(fit_pass.merge, summaries, first))
        return detector

    def scores(self, detector: Detector, *, on_host: bool) -> Iterator[tuple[Window, Array]]:
        """Scores of a fitted detector, in tile order. Windows with no data are left out."""
        # Freeing one large block tells glibc to keep freed pages, not fault them in for each tile.
        np.empty(_HEAP_HINT, np.uint8)
        loader = Loader(self.source, detector.view, self.backend)
        windows = Window.whole(self.source.scene.shape).split(self.tile)
        for pieces in self._each("scoring", partial(_score, loader, detector, on_host), windows):
            yield from pieces

    def _each(
        self, stage: str, task: Callable[[Window], Result], windows: Iterable[Window]
    ) -> Iterator[Result]:
        windows = list(windows)
        self.progress(stage, 0, len(windows))
        for done, result in enumerate(self.workers.map(task, windows), 1):
            yield result
            self.progress(stage, done, len(windows))


def _summarise(loader: Loader, fit_pass: FitPass[Any], core: Window) -> Any:
    with loader.backend.active():
        tile = loader.tile(core, fit_pass.halo)
        return None if tile is None else fit_pass.summarise(tile)


def _score(
    loader: Loader, detector: Detector, on_host: bool, window: Window
) -> list[tuple[Window, Array]]:
    """Score a window; in quarters, if the device has too little memory for all of it."""
    try:
        with loader.backend.active():
            scores = loader.scores(window, detector.halo, detector.score)
            return [] if scores is None else [(window, to_host(scores) if on_host else scores)]
    except MemoryError:
        if max(window.shape) <= _SMALLEST_SPLIT:
            raise
    # Out here the traceback, and the arrays that it held, are gone.
    quarters = window.split(((window.rows + 1) // 2, (window.cols + 1) // 2))
    return [piece for part in quarters for piece in _score(loader, detector, on_host, part)]
