"""What can be counted without a GPU: the calls that each method makes, and each kernel's resources.

Calls are counted on the tests' stand-in for CuPy, and kernels are compiled for an H100.
It needs the ``test`` extra.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpuanom
from tests.kernels.test_cuda_checks import launches
from tests.support import registry
from tests.support.compiler import compile_and_link
from tests.support.counting import counted_gpu

from .scenes import angle_samples, mixed_cube

# What one multiprocessor of an H100 holds.
_REGISTERS, _SHARED_BYTES, _THREADS, _BLOCKS = 65_536, 228 << 10, 2048, 32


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


def _work() -> Iterator[tuple[str, Callable[..., Any], list[np.ndarray]]]:
    """Each label, function and its arrays, which are made in turn to spare memory."""
    rng = np.random.default_rng(0)

    def speckle(rows: int, cols: int) -> list[np.ndarray]:
        return [10 * rng.standard_gamma(8, (rows, cols), np.float32)]

    def method(name: str, **options: Any) -> Callable[..., Any]:
        return partial(gpuanom.score, method=name, **options)

    def synthesis(noise: Any) -> Any:
        return gpuanom.simulate_arch(
            noise.shape, 1, [0.05, 0.01, 0.07, 0.04], noise=noise, num_iter=15
        )

    noise = [rng.uniform(-1.7, 1.7, (4096, 4096)).astype(np.float32)]
    glrt = partial(gpuanom.chip_glrt, basis=rng.standard_normal((10, 16, 16)))
    yield "`chip_glrt`, 4096x4096", glrt, noise
    yield "`simulate_arch`, 15 iterations", synthesis, noise
    yield "`semip_test`", partial(gpuanom.semip_test, tau=0.2), list(angle_samples(50_000))
    yield "`sonar`, 4096x4096", method("sonar"), speckle(4096, 4096)
    yield "`sonar`, 8192x8192", method("sonar"), speckle(8192, 8192)
    yield "waterfall, 8192x2048", method("sonar", waterfall=True), speckle(8192, 2048)
    cube = [np.tile(mixed_cube((256, 256), 175), (4, 4, 1))]
    for name in ("rx", "semip"):
        yield f"`{name}`, 1024 x 1024 x 175", method(name, band_axis=2), cube
    yield "`ar-arch`, 4096x4096", method("ar-arch"), speckle(4096, 4096)
    yield "`texture`, 2048x2048", method("texture"), speckle(2048, 2048)
    contacts = partial(gpuanom.find_contacts, threshold=250)
    yield "`find_contacts`, 8192x8192", contacts, speckle(8192, 8192)


def calls() -> None:
    print("| work | calls | of them, kernels | waits |\n" + "|---" * 4 + "|")
    with counted_gpu() as gpu:
        for label, function, arrays in _work():
            costs, _ = gpu.costs(function, *map(gpu.array, arrays))
            print(f"| {label} | {costs.calls} | {costs.kernels} | {costs.waits} |", flush=True)


if __name__ == "__main__":
    calls()
    print()
    kernels()
