"""Running tasks in order, with only a few in flight."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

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
        in_flight: deque[Future[Result]] = deque()
        try:
            for item in items:
                in_flight.append(self.executor.submit(task, item))
                if len(in_flight) >= 2 * self.count:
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
    with ThreadPoolExecutor(count, thread_name_prefix="gpuanom") as pool:
        yield Workers(pool, count)
