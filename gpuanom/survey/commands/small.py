"""Small inputs, which have too few tiles to share out, and so are searched side by side."""

from __future__ import annotations

import math
import multiprocessing
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import rasterio

from ...backend import select
from ...errors import GpuanomError
from ...io.sources import open_source
from ...threads import thread_count
from ...tiling.executor import threads
from ...tiling.runner import silent
from ..inputs import Input
from ..job import memory
from ..job.search import run_job
from ..job.settings import Settings, plan_job
from ..outputs.deliverables import Detection
from .batch import Tally
from .processes import in_processes

Outcome = Detection | GpuanomError | None  # None for an input that is not small
Outcomes = Generator[Outcome, None, None]
Search = Callable[[Input], Outcome]

_SMALL = 1 << 21  # values
_SMALL_JOB = 96 * memory.MB
_WORTH_PROCESSES = 128  # inputs; fewer are done before processes would have started


def after_the_small(tally: Tally, output: Path, settings: Settings) -> Sequence[Input]:
    """Search the small inputs, and return the others."""
    machine, inputs = settings.machine, tally.inputs
    single, spare = replace(machine, jobs=1, max_memory=None), machine.limit - memory.PROGRAM
    cores = thread_count(machine.jobs)
    count = min(cores, spare // (memory.PROGRAM + _SMALL_JOB))
    run: Callable[[Search, Sequence[Input], int], Outcomes]
    if count > 1 and _suit_processes(inputs, settings):
        single = replace(single, devices=partial(select, machine.backend.name))
        run, share = in_processes, spare // count
    else:
        # One thread more than there are cores works while another waits for the disk.
        wanted = machine.jobs or max(cores + 1, machine.device_count)
        wanted = machine.cluster.count if machine.cluster else wanted
        if (count := min(wanted, len(inputs), spare // _SMALL_JOB)) < 2:
            return inputs
        run, share = _on_threads, memory.PROGRAM + spare // count

    search = partial(_if_small, tally.attempt, output, replace(settings, machine=single), share)
    others = []
    with closing(run(search, inputs, count)) as outcomes:
        for item, outcome in zip(inputs, outcomes, strict=True):
            if outcome is None:
                others.append(item)
            else:
                tally.add(item, outcome)
    return others


def _suit_processes(inputs: Sequence[Input], settings: Settings) -> bool:
    machine = settings.machine
    return (
        len(inputs) >= _WORTH_PROCESSES
        and not multiprocessing.current_process().daemon  # which may not start any
        # A GPU, a cluster's client and GDAL's files in memory all belong to this process.
        and machine.backend.library == "numpy"
        and machine.cluster is None
        and not any("/vsimem/" in item.name for item in inputs)
    )


def _if_small(
    attempt: Callable[..., Outcome], output: Path, settings: Settings, share: int, item: Input
) -> Outcome:
    def work() -> Detection | None:
        item.check()
        with rasterio.Env(), open_source(item.name, settings.reading) as source:
            if math.prod(source.scene.shape) * source.scene.bands > _SMALL:
                return None
            plan = plan_job(source, settings)
            if plan.peak > share and not settings.machine.cluster:
                return None
            return run_job(item, source, plan, output, settings, silent)

    return attempt(item, work)


def _on_threads(search: Search, inputs: Sequence[Input], count: int) -> Outcomes:
    with rasterio.Env(GDAL_CACHEMAX=count * memory.LEAST_CACHE), threads(count) as workers:
        yield from workers.map(search, inputs)
