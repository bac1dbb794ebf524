"""`select_contacts`: new contact lists from saved scores."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import rasterio

from ...contacts.select import Selection
from ...core.threads import thread_count
from ...errors import InputError
from ...io.sources import FileSource
from ...tiling.executor import threads
from ...tiling.runner import Progress
from ..batch.outcomes import BatchResults, Observer
from ..inputs import Input, PathLike
from ..job import memory
from ..outputs import merged
from ..outputs.deliverables import Detection, deliver_again
from ..results import folder
from ..results.locating import find_input
from ..results.origin import Origin
from ..results.run import Run

log = logging.getLogger(__name__)


def select_contacts(
    results: PathLike,
    *,
    threshold: float | None = None,
    top: int | None = None,
    per_km2: float | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    observer: Observer | None = None,
) -> list[Detection]:
    """Choose contacts again from saved scores. This is ``gpuanom contacts``.

    The contact files, the report and the merged list are replaced; nothing is scored again.

    Parameters
    ----------
    results : path
        The results folder of one input, or the output folder of `detect`, for all of them.
    threshold, top, per_km2, jobs
        As for `detect`.
    overwrite : bool
        Replace even contact files that have been edited.

    Returns
    -------
    list of Detection
    """
    selection, given, count = Selection(threshold, top, per_km2), Path(results), thread_count(jobs)
    is_one = (given / folder.RECORD).exists()
    paths = [given] if is_one else merged.results_folders(given)
    if not is_one and (stems := set(folder.stems_in(given)) - {path.name for path in paths}):
        names = ", ".join(sorted(stems))
        log.warning("The search of %s is not finished; go on with detect --resume.", names)
    if not paths:
        raise InputError(f"{given} holds no results of `gpuanom detect`")
    items = [Input(str(path), str(path.resolve()), path.resolve().name) for path in paths]
    batch = BatchResults(items, observer)
    for item in items:
        work = partial(_select, item, selection, overwrite, count, batch.observer.progress)
        batch.add(item, batch.attempt(item, work))
    output = given.resolve().parent if is_one else given
    if batch.results and (len(paths) > 1 or (output / folder.SURVEY_RECORD).exists()):
        batch.merge(output, overwrite and not is_one)
    return batch.outcome()


def _select(
    item: Input, selection: Selection, overwrite: bool, count: int, progress: Progress
) -> Detection:
    path = Path(item.name)
    with folder.claimed(path) as workspace:
        run = Run.read(path)
        with (
            rasterio.Env(GDAL_CACHEMAX=4 * memory.LEAST_CACHE),
            _unchanged_input(run, path) as source,
            threads(count) as workers,
        ):
            contacts, run = deliver_again(
                run, source, selection, overwrite, workspace, workers, progress
            )
    return Detection.of(item.given, Path(item.given), contacts, run)


@contextmanager
def _unchanged_input(run: Run, results: Path) -> Iterator[FileSource | None]:
    """The input, read as the run read it, or None if that cannot be done."""
    origin = Origin(run.input, run.identity, run.fingerprint)
    source = None
    if name := find_input(origin, results):
        with suppress(InputError):  # an earlier version may have taken a file that is refused
            source = origin.open(name)
    with source or nullcontext():
        if source and source.scene.shape == run.shape and source.bands == run.bands:
            yield source
            return
    log.warning("%s is not here as it was, so chips show scores and sizes are left out.", run.input)
    yield None
