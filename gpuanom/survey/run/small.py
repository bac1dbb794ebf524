"""Small inputs, which have too few tiles to share out, and so are searched side by side."""

from __future__ import annotations

import logging
import math
import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import rasterio

from ...backend import select
from ...errors import BackendError, GpuanomError
from ...io.sources import open_source
from ...threads import thread_count
from ...tiling.executor import Workers, threads
from ...tiling.runner import silent
from ..deliver.deliverables import Detection
from ..process import start_quickly
from . import memory
from .inputs import Input
from .job import run_job
from .observer import Tally
from .settings import Settings, plan_job

Outcome = Detection | GpuanomError | None  # None for an input that is not small
Outcomes = Generator[Outcome, None, None]
Search = Callable[[Input], Outcome]

_SMALL = 1 << 21  # values
_SMALL_JOB = 96 * memory.MB
_WORTH_PROCESSES = 128  # inputs; fewer are done before processes would have started
_IDLE_SECONDS = 10  # after which a process ends, or 30 later if its parent was killed
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_SAFE_PATH = "PYTHONSAFEPATH"

log = logging.getLogger("gpuanom")


def after_the_small(tally: Tally, output: Path, settings: Settings) -> Sequence[Input]:
    """Search the small inputs, and return the others."""
    machine, inputs = settings.machine, tally.inputs
    single, spare = replace(machine, jobs=1, max_memory=None), machine.limit - memory.PROGRAM
    cores = thread_count(machine.jobs)
    count = min(cores, spare // (memory.PROGRAM + _SMALL_JOB))
    if count > 1 and _suit_processes(inputs, settings):
        single = replace(single, devices=partial(select, machine.backend.name))
        run, share = _in_processes, spare // count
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


def _in_processes(search: Search, inputs: Sequence[Input], count: int) -> Outcomes:
    """Most of a small input's time is in Python, at which threads would only take turns."""
    gdal = rasterio.env.getenv() if rasterio.env.hasenv() else {}
    task = partial(_overheard, search, gdal, log.getEffectiveLevel())
    try:
        with _processes(count) as workers:
            for outcome, records, warned in workers.map(task, inputs):
                for record in records:
                    logging.getLogger(record.name).handle(record)
                for warning in warned:
                    warnings.warn(warning, stacklevel=2)
                yield outcome
    except BrokenExecutor as error:
        raise BackendError(
            "a worker died, perhaps for lack of memory; go on with --resume and fewer --jobs"
        ) from error


@contextmanager
def _processes(count: int) -> Iterator[Workers]:
    import loky  # unlike multiprocessing, it does not run the caller's script again

    with _safe_path():
        pool = loky.ProcessPoolExecutor(
            count, timeout=_IDLE_SECONDS, initializer=_start, env=_ONE_THREAD | {_SAFE_PATH: "1"}
        )
        pool.submit(int)  # starts the last of loky's own processes, which `env` does not reach
    try:
        yield Workers(pool, count)
    finally:
        try:
            pool.shutdown()
        except KeyboardInterrupt:  # a second Ctrl-C, after which Python would hang as it exits
            pool.shutdown(kill_workers=True)
            raise


@contextmanager
def _safe_path() -> Iterator[None]:
    """Or a new Python would take a ``signal.py`` in the current folder for its own."""
    with ExitStack() as stack:
        if not os.environ.get(_SAFE_PATH):
            os.environ[_SAFE_PATH] = "1"
            stack.callback(os.environ.pop, _SAFE_PATH, None)
        yield


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is left to the parent
    start_quickly()


def _overheard(
    search: Search, gdal: dict[str, Any], level: int, item: Input
) -> tuple[Outcome, list[logging.LogRecord], list[Any]]:
    """In a worker process: the outcome, and what was logged and warned of on the way."""
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    log.handlers = [QueueHandler(records)]
    log.setLevel(level)
    with rasterio.Env(), warnings.catch_warnings(record=True) as warned:
        # `Env` would refuse the keys that an AWS session has put among the options.
        rasterio.env.setenv(**gdal | {"GDAL_CACHEMAX": memory.LEAST_CACHE})
        outcome = search(item)
    return outcome, [records.get() for _ in range(records.qsize())], [x.message for x in warned]
