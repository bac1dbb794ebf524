"""Racing on a GPU, where a peer that is missing or broken must not stop the others."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any

from gpuanom.backend import failure
from gpuanom.core.arrays import to_host

from ..timing import check_same, fastest, race, verdict

Entries = dict[str, Callable[[], Any]]

SHRINK = 1  # the tests rehearse every step on a CPU, with sides this many times shorter

_TOLERANCE = 1e-2  # peers may use TensorFloat-32

_waiting: list[Callable[[], None]] = []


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

    torch.compiler.reset()  # after eight versions of one function, it would stop compiling
    tensors = [torch.from_dlpack(array) for array in arrays]
    forms = {"PyTorch": function, "PyTorch compiled": torch.compile(function, dynamic=False)}
    return {name: partial(form, *tensors) for name, form in forms.items()}


def in_jax(jitted: Callable[..., Any], *arrays: Any) -> Callable[[], Any]:
    import cupy
    import jax

    shared = [jax.dlpack.from_dlpack(array) for array in arrays]
    return lambda: cupy.from_dlpack(jitted(*shared).block_until_ready())


def step(main: Callable[[], None]) -> Callable[[], None]:
    """Peers wait until `main` has timed all of ours, since compiling them may use up the time."""

    @wraps(main)
    def run() -> None:
        try:
            main()
            while _waiting:
                _waiting.pop(0)()
        except KeyboardInterrupt:
            sys.exit("Stopped.")
        finally:
            _waiting.clear()

    return run


def compare(
    label: str, items: int, ours: Callable[..., Any], peers: Iterable[Callable[[], Entries]] = ()
) -> float:
    """Time ``ours(backend=...)`` on device arrays, and later the peers; `cuda`'s items a second."""
    wait = cupy_or_exit().cuda.runtime.deviceSynchronize
    expected = to_host(ours(backend="cupy"))

    def checked(name: str, entry: Callable[[], Any]) -> float:
        check_same(to_host(entry()), expected, _TOLERANCE, name)
        taken = race({name: entry}, tolerance=None, rounds=3, wait=wait)[name]
        print(f"  {name:18} {taken * 1e3:9.3f} ms  {items / taken / 1e9:7.3f} G/s")
        return taken

    def timed(make: Callable[[], Entries]) -> dict[str, float | None]:
        entries = _attempt(make) or {}
        return {name: _attempt(partial(checked, name, entry)) for name, entry in entries.items()}

    def race_peers() -> None:
        print(f"{label}: peers")
        libraries = [timed(make) for make in peers]
        seconds = {name: taken for each in libraries for name, taken in each.items() if taken}
        is_whole = all(each and all(each.values()) for each in libraries)
        if seconds:
            name, least = fastest(seconds, *seconds)
            caveat = "" if is_whole else " (but a peer FAILED)"
            verdict(f"{label}, against {name}{caveat}", least / own, 2)
        else:
            print("  no peer")

    print(label)
    backends = {name: partial(ours, backend=name) for name in ("cuda", "cupy")}
    if not (own := timed(backends.copy)["cuda"]):
        sys.exit("The cuda backend failed.")
    _waiting.append(race_peers)
    return items / own


def _attempt(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:
        print(f"  FAILED {type(error).__name__}: {' '.join(str(error).split())[:300]}")
        return None
