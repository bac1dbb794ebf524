"""What can be counted without a GPU: each kernel's resources, and each detector's calls for a tile.

Kernels are compiled for an H100. Detectors run on array-api-strict, where every call can be seen.
It needs the ``test`` extra.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import array_api_strict as strict
import numpy as np

from gpuanom.backend import Backend, HotLoop
from gpuanom.core.arrays import to_host
from gpuanom.detectors import METHODS, build_detector
from gpuanom.inputs.arrays import ArraySource
from gpuanom.tiling.executor import Workers
from gpuanom.tiling.runner import Runner
from tests.kernels.test_cuda_checks import launches
from tests.support import registry
from tests.support.compiler import compile_and_link
from tests.support.emulator import emulating

from .scenes import mixed_cube

# What one multiprocessor of an H100 holds.
_REGISTERS, _SHARED_BYTES, _THREADS, _BLOCKS = 65_536, 228 << 10, 2048, 32

_WAITS = {"__bool__", "__float__", "__int__", "__index__", "__dlpack__", "nonzero", "eigh"}
_FREE = {
    "__array_namespace__", "__dlpack_device__", "broadcast_to", "device", "dtype", "empty",
    "expand_dims", "finfo", "isdtype", "matrix_transpose", "moveaxis", "mT", "ndim",
    "permute_dims", "reshape", "shape", "size", "T", "__eq__", "__hash__", "__repr__",
    "__getattr__",
}  # fmt: skip


def kernels() -> None:
    print("| kernel | threads | registers | shared kB | spilled | occupancy |\n" + "|---" * 6 + "|")
    found = {k: x for loop in registry.hot_loops() for k, x in launches(loop, np.float32).items()}
    for kernel, args in found.items():
        report = compile_and_link(kernel, args, (9, 0))
        resident = min(
            _REGISTERS // (-(-report.registers // 8) * 8 * kernel.threads),
            _SHARED_BYTES // (report.shared_bytes + 1024),
            _THREADS // kernel.threads,
            _BLOCKS,
        )
        name = f"{kernel.schedule.__module__.rpartition('.')[2]}.{kernel.schedule.__name__}"
        print(
            f"| {name} | {kernel.threads} | {report.registers} | {report.shared_bytes / 1024:.0f} "
            f"| {report.spilled_bytes} | {resident * kernel.threads / _THREADS:.0%} |",
            flush=True,
        )


def _kind(frame: FrameType) -> str | None:
    """What a call into the array library would cost in CuPy."""
    name, given = frame.f_code.co_name, frame.f_locals
    if name in ("__getitem__", "__setitem__"):
        keys = given["key"] if isinstance(given["key"], tuple) else (given["key"],)
        dtypes = [key.dtype for key in keys if hasattr(key, "device")]
        if strict.bool in dtypes and name == "__getitem__":
            return "waits"
        return "array operations" if dtypes or name == "__setitem__" else None
    if name == "asarray":
        if not hasattr(given["obj"], "_array"):
            return "uploads"
        return "array operations" if given["copy"] else None
    if name == "astype" and not given["copy"] and given["x"].dtype == given["dtype"]:
        return None
    if name == "__eq__" and hasattr(given["self"], "_array"):
        return "array operations"
    return "waits" if name in _WAITS else None if name in _FREE else "array operations"


@contextmanager
def _profiling(hook: Any) -> Iterator[None]:
    earlier = sys.getprofile()
    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(earlier)


def calls_for_a_tile(method: str, image: np.ndarray) -> Counter[str]:
    """Scoring one tile that is on the device already, after fitting."""
    counts: Counter[str] = Counter()

    def count(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_back is not None:
            callee, caller = (x.f_globals.get("__name__", "") for x in (frame, frame.f_back))
            if callee.startswith(strict.__name__) and caller.startswith("gpuanom"):
                counts[_kind(frame)] += 1

    class Counting(Backend):
        def run(self, loop: HotLoop[Any], *args: Any, **options: Any) -> Any:
            """The launcher is counted, and the definition gives the result."""
            with _profiling(None), emulating(lambda *_: counts.update(["kernels"])):
                held = [to_host(x) if hasattr(x, "_array") else x for x in args]
                if loop.fused("cuda")(*held, **options) is not NotImplemented:
                    views = (x._array for x in args if hasattr(x, "_array"))  # a launch packs these
                    counts["array operations"] += sum(not x.flags.c_contiguous for x in views)
                    result = loop.definition(*args, **options)
                    counts["waits"] += isinstance(result, np.ndarray)
                    return result
            return loop.definition(*args, **options)

    backend = Counting("cupy", strict, strict.Device("device1"))
    source = ArraySource(backend.upload(image), None, 2 if image.ndim == 3 else None)
    runner = Runner(source, backend, source.scene.shape, Workers(None, 1))
    detector = runner.fit(build_detector(method, source.scene, {}))
    for _ in range(2):  # the first uploads tables that are then kept
        counts.clear()
        with _profiling(count):
            list(runner.scores(detector, on_host=False))
    return counts


def detectors() -> None:
    columns = "kernels", "array operations", "uploads", "waits"
    print(f"| method | {' | '.join(columns)} |\n" + "|---" * 5 + "|")
    plane = np.random.default_rng(0).gamma(8, 10, (160, 160)).astype(np.float32)
    for method in METHODS:
        image = plane if method in ("sonar", "ar-arch", "texture") else mixed_cube((40, 48), 60)
        counts = calls_for_a_tile(method, image)
        print(f"| `{method}` | {' | '.join(str(counts[x]) for x in columns)} |", flush=True)


if __name__ == "__main__":
    detectors()
    print()
    kernels()
