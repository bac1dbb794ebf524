"""Racing on a GPU, where a peer that is missing or broken must not stop the others."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

from gpuanom.backend import failure

from ..timing import fastest, race, verdict

Entries = dict[str, Callable[[], Any]]


def cupy_or_exit() -> Any:
    if reason := failure("cupy"):
        sys.exit(f"No GPU to time: {reason}")
    import cupy

    return cupy


def compare(
    label: str, items: int, ours: Callable[..., Any], peers: Iterable[Callable[[], Entries]]
) -> float:
    """Time ``ours(backend=...)`` and the peers on device arrays; the `cuda` backend's items/s."""
    wait = cupy_or_exit().cuda.runtime.deviceSynchronize
    reference, seconds = {"reference": lambda: ours(backend="cupy")}, {}
    backends = [
        lambda: {"cuda": lambda: ours(backend="cuda")},
        lambda: {"cupy": reference["reference"]},
    ]
    print(label)
    for make in [*backends, *peers]:
        try:
            for name, entry in make().items():
                taken = seconds[name] = race({**reference, name: entry}, wait=wait)[name]
                print(f"  {name:18} {taken * 1e3:9.3f} ms  {items / taken / 1e9:7.3f} G/s")
        except Exception as error:
            print(f"  FAILED {type(error).__name__}: {' '.join(str(error).split())[:300]}")
    others = seconds.keys() - {"cuda", "cupy"}
    if "cuda" not in seconds:
        sys.exit("The cuda backend failed.")
    if others:
        name, best = fastest(seconds, *others)
        verdict(f"{label}, against {name}", best / seconds["cuda"], 2)
    return items / seconds["cuda"]
