"""Timing fairly on a noisy machine, and printing the results beside their targets."""

from __future__ import annotations

import platform
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpuanom.arrays import to_host
from gpuanom.diagnosis import versions

DATA = Path(__file__).parents[2] / "shared" / "data"


def describe_machine() -> None:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    print(f"{names[0] if names else platform.processor()}; ", end="")
    print(", ".join(f"{name} {version}" for name, version in versions().items()), end="\n\n")


@contextmanager
def peer_threads(count: int) -> Iterator[None]:
    """Hold every peer that has been imported to `count` threads."""
    from scipy import fft
    from threadpoolctl import threadpool_limits

    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)
    with threadpool_limits(count), fft.set_workers(count):
        yield


def race(
    entries: Mapping[str, Callable[[], Any]],
    *,
    tolerance: float | None = 1e-3,
    rounds: int = 5,
    wait: Callable[[], None] = lambda: None,
) -> dict[str, float]:
    """The best seconds of each entry, after checking that all give the first one's answer.

    Entries take turns, so that a slow spell of the machine falls on all alike. `wait` blocks until
    a device has finished.
    """
    expected = None
    for name, entry in entries.items():
        answer = entry()  # also compiles, and plans FFTs
        if tolerance is not None:
            answer = to_host(answer)
            expected = answer if expected is None else expected
            slack = tolerance * np.nanmax(np.abs(expected))
            np.testing.assert_allclose(answer, expected, rtol=0, atol=slack, err_msg=name)
    best = dict.fromkeys(entries, np.inf)
    for _ in range(rounds):
        for name, entry in entries.items():
            wait()
            started = time.perf_counter()
            entry()
            wait()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def fastest(seconds: Mapping[str, float], *prefixes: str) -> tuple[str, float]:
    return min(((n, s) for n, s in seconds.items() if n.startswith(prefixes)), key=lambda x: x[1])


def verdict(what: str, measured: float, target: float, *, at_most: bool = False) -> None:
    met = measured <= target if at_most else measured >= target
    bound = "at most" if at_most else "at least"
    print(
        f"{'met   ' if met else 'MISSED'} {what}: {measured:.2f} ({bound} {target:g})", flush=True
    )
