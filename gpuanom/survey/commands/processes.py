"""Worker processes on this machine, whose log and warnings come back with each result."""

from __future__ import annotations

import logging
import os
import signal
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, TypeVar

import rasterio

from ...errors import BackendError
from ...tiling.executor import Workers
from ..job import memory
from .startup import start_quickly

Item = TypeVar("Item")
Result = TypeVar("Result")

_IDLE_SECONDS = 10  # after which a process ends, or 30 later if its parent was killed
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_SAFE_PATH = "PYTHONSAFEPATH"

log = logging.getLogger("gpuanom")


def in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], count: int
) -> Generator[Result, None, None]:
    """Most of a small input's time is in Python, at which threads would only take turns."""
    gdal = rasterio.env.getenv() if rasterio.env.hasenv() else {}
    task = partial(_overheard, work, gdal, log.getEffectiveLevel())
    try:
        with _processes(count) as workers:
            for outcome, records, warned in workers.map(task, items):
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
    work: Callable[[Item], Result], gdal: dict[str, Any], level: int, item: Item
) -> tuple[Result, list[logging.LogRecord], list[Any]]:
    """In a worker process: the outcome, and what was logged and warned of on the way."""
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    log.handlers = [QueueHandler(records)]
    log.setLevel(level)
    with rasterio.Env(), warnings.catch_warnings(record=True) as warned:
        # `Env` would refuse the keys that an AWS session has put among the options.
        rasterio.env.setenv(**gdal | {"GDAL_CACHEMAX": memory.LEAST_CACHE})
        outcome = work(item)
    return outcome, [records.get() for _ in range(records.qsize())], [x.message for x in warned]
