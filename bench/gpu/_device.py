"""Racing on a GPU, where a peer that is missing or broken must not stop the others."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from gpuanom.backend import failure

from ..timing import fastest, race, verdict

Entries = dict[str, Callable[[], Any]]

SHRINK = 1  # the tests rehearse every step on a CPU, with sides this many times shorter

_TOLERANCE = 1e-2  # peers may use TensorFloat-32


def cupy_or_exit() -> Any:
    if reason := failure("cupy"):
        sys.exit(f"No GPU to time: {reason}")
    import cupy

    return cupy


def sized(*sides: int) -> tuple[int, ...]:
    return tuple(side // SHRINK for side in sides)


def in_pytorch(function: Callable[..., Any], *arrays: Any) -> Entries:
    """`function` of tensors, as it stands and under ``torch.compile``."""
    import torch

    tensors = [torch.from_dlpack(array) for array in arrays]
    forms = {"PyTorch": function, "PyTorch compiled": torch.compile(function, dynamic=False)}
    return {name: partial(form, *tensors) for name, form in forms.items()}


def in_jax(jitted: Callable[..., Any], *arrays: Any) -> Callable[[], Any]:
    import cupy
    import jax

    shared = [jax.dlpack.from_dlpack(array) for array in arrays]
    return lambda: cupy.from_dlpack(jitted(*shared).block_until_ready())


def compare(
    label: str, items: int, ours: Callable[..., Any], peers: Iterable[Callable[[], Entries]] = ()
) -> float:
    """Time ``ours(backend=...)`` and the peers on device arrays; the `cuda` backend's items/s."""
    wait = cupy_or_exit().cuda.runtime.deviceSynchronize
    backends = {name: partial(ours, backend=name) for name in ("cuda", "cupy")}
    expected, seconds = backends["cupy"](), {}
    print(label)
    for make in [backends.copy, *peers]:
        for name, entry in (_attempt(make) or {}).items():
            entries = {"expected": lambda: expected, name: entry}
            if best := _attempt(partial(race, entries, tolerance=_TOLERANCE, rounds=3, wait=wait)):
                taken = seconds[name] = best[name]
                print(f"  {name:18} {taken * 1e3:9.3f} ms  {items / taken / 1e9:7.3f} G/s")
    if "cuda" not in seconds:
        sys.exit("The cuda backend failed.")
    if others := seconds.keys() - backends.keys():
        name, least = fastest(seconds, *others)
        verdict(f"{label}, against {name}", least / seconds["cuda"], 2)
    else:
        print("  no peer")
    return items / seconds["cuda"]


def _attempt(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:
        print(f"  FAILED {type(error).__name__}: {' '.join(str(error).split())[:300]}")
        return None
