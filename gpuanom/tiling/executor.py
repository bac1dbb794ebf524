"""Running tasks in order, with only a few in flight."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    executor: Executor | None  # None works in the calling thread
    count: int

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in the order of `items`. Unlike ``Executor.map``, it does not run far ahead."""
        if self.executor is None:
            yield from map(task, items)
            return
        executor = self.executor
        yield from in_order((executor.submit(task, item) for item in items), 2 * self.count)


class OneEach(Generic[Item]):
    """Deals `items` out to threads in turn. A thread always gets the same one."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._turns, self._dealt = itertools.cycle(items), threading.local()

    def __call__(self) -> Item:
        if not hasattr(self._dealt, "item"):
            self._dealt.item = next(self._turns)
        item: Item = self._dealt.item
        return item


def in_order(submitting: Iterable[Future[Result]], most_in_flight: int) -> Iterator[Result]:
    in_flight: deque[Future[Result]] = deque()
    try:
        for future in submitting:
            in_flight.append(future)
            if len(in_flight) >= most_in_flight:
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()
    finally:
        for future in in_flight:
            future.cancel()


@contextmanager
def threads(count: int) -> Iterator[Workers]:
    if count == 1:
        yield Workers(None, 1)
        return
    pool = ThreadPoolExecutor(count, thread_name_prefix="gpuanom")
    try:
        yield Workers(pool, count)
    finally:
        pool.shutdown(cancel_futures=True)
