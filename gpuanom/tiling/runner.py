"""The one loop over tiles: to fit a detector to a source and score it, or for any other work."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

from ..backend import Backend
from ..core.arrays import Array, to_host
from ..core.window import Shape, Window
from ..detectors.protocol import Detector, FitPass, View
from ..inputs.source import Source
from ..ops.resampling import Resampling
from .counting import TileCount
from .executor import Workers, threads
from .loading import Loader

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # the stage, tasks done, tasks in all
Devices = Callable[[], Backend]  # the backend of the thread or process that asks

_SMALLEST_SPLIT = 64


class Scored(NamedTuple):
    window: Window
    scores: Array | None  # None if the window holds no data
    tally: TileCount


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Runner:
    source: Source
    backend: Backend
    tile: Shape
    workers: Workers
    progress: Progress = silent
    devices: Devices | None = None  # without it, every task runs on `backend`

    def fit(self, detector: Detector) -> Detector:
        while (fit_pass := detector.next_pass()) is not None:
            view, shape = fit_pass.view(detector.view), self.source.scene.shape
            rows, cols = (
                max(side * viewed // length, 1)
                for side, viewed, length in zip(self.tile, view.shape, shape, strict=True)
            )
            tiles = Window.whole(view.shape).split((rows, cols))
            cores = fit_pass.windows(tiles)
            may_split = cores is tiles  # windows that a pass names are small, and shape its result
            if view.shape == shape:
                cores = [core for core in cores if self._may_hold_data(core)]
            else:
                needs = Resampling(shape, view.shape).needs
                cores = [core for core in cores if self._may_hold_data(needs(core))]
            task = partial(_summarise, self.source, self._devices, view, fit_pass, may_split)
            results = each(self.workers, self.progress, "fitting", task, cores)
            summaries = (summary for result in results for summary in result)
            first = next(summaries, None)
            detector = fit_pass.solve(reduce(fit_pass.merge, summaries, first))
        return detector

    def windows(self) -> list[Window]:
        """The tiles, but for those that the source knows to be empty."""
        tiles = Window.whole(self.source.scene.shape).split(self.tile)
        return [window for window in tiles if self._may_hold_data(window)]

    def scores(self, detector: Detector, *, on_host: bool) -> Iterator[Scored]:
        """Scores of a fitted detector, in tile order."""
        task = partial(score_window, self.source, self._devices, detector, on_host)
        for pieces in each(self.workers, self.progress, "scoring", task, self.windows()):
            yield from pieces

    @property
    def _devices(self) -> Devices:
        return self.devices or (lambda: self.backend)

    def _may_hold_data(self, window: Window) -> bool:
        """A source may offer ``is_empty(window)``, true only if it knows that without reading."""
        return not (hasattr(self.source, "is_empty") and self.source.is_empty(window))


def each(
    workers: Workers,
    progress: Progress,
    stage: str,
    task: Callable[[Item], Result],
    items: Collection[Item],
) -> Iterator[Result]:
    """`Workers.map`, with progress."""
    progress(stage, 0, len(items))
    for done, result in enumerate(workers.map(task, items), 1):
        yield result
        progress(stage, done, len(items))


def over_tiles(
    work: Callable[[Window], Result],
    tiles: Collection[Window],
    backend: Backend,
    jobs: int = 1,
    *,
    may_split: bool = True,
    progress: Progress = silent,
    stage: str = "",
) -> Generator[Result, None, None]:
    """The results, in order, of `work` that is no detector's and so gets its own pixels.

    If it `may_split`, a tile that is too large for the device gives a result for each part.
    """
    task = partial(_on_device, backend, work, may_split)
    with threads(min(jobs, len(tiles))) as workers:
        for results in each(workers, progress, stage, task, tiles):
            yield from results


def score_window(
    source: Source, devices: Devices, detector: Detector, on_host: bool, window: Window
) -> list[Scored]:
    loader = Loader(source, detector.view, devices(), detector.block)

    def score(part: Window) -> Scored:
        scores, count = loader.scores(part, detector.halo, detector.score)
        if not on_host:
            return Scored(part, scores, count)
        return Scored(part, None if scores is None else to_host(scores), count.on_host())

    return _on_device(loader.backend, score, True, window)


def _summarise(
    source: Source,
    devices: Devices,
    view: View,
    fit_pass: FitPass[Any],
    may_split: bool,
    core: Window,
) -> list[Any]:
    loader = Loader(source, view, devices())

    def summarise(part: Window) -> Any:
        tile = loader.tile(part, fit_pass.halo)
        return None if tile is None else fit_pass.summarise(tile)

    return _on_device(loader.backend, summarise, may_split, core)


def _on_device(
    backend: Backend, work: Callable[[Window], Result | None], may_split: bool, window: Window
) -> list[Result]:
    with backend.active():
        return _in_parts(work, window, _SMALLEST_SPLIT if may_split else max(window.shape))


def _in_parts(
    work: Callable[[Window], Result | None], window: Window, smallest: int
) -> list[Result]:
    """Work on a window; in quarters, if the device has too little memory for all of it."""
    try:
        result = work(window)
        return [] if result is None else [result]
    except MemoryError:
        if max(window.shape) <= smallest:
            raise
    # Out here the traceback, and the arrays that it held, are gone.
    quarters = window.split(((window.rows + 1) // 2, (window.cols + 1) // 2))
    return [result for part in quarters for result in _in_parts(work, part, smallest)]
