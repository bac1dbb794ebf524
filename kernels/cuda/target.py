"""Compiling and launching CUDA kernels. Schedules get ``numba.cuda`` only from here."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from numba import cuda as cuda

from ...core.arrays import Array
from .. import lanes
from ..compiling import jit_cached

if getattr(cuda, "implementation", None) != "NVIDIA":
    raise ImportError("numba-cuda is not installed")

from numba.cuda.extending import overload

from . import ranges

ranges.install()

if not hasattr(np, "row_stack"):
    # numba-cuda 0.30 looks this up once, while it loads its array code. NumPy 2.5 removed it.
    with mock.patch.object(np, "row_stack", np.vstack, create=True):
        importlib.import_module("numba.cuda.np.arrayobj")

# Tiles at an image's edge are small, and that is no fault of the user's.
warnings.filterwarnings("ignore", message=r".*Grid size \d+ will likely result in GPU under-util")

_registered: set[Callable[..., Any]] = set()


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let CUDA kernels call `function`."""
    if function not in _registered:
        _registered.add(function)
        options = {"forceinline": True}
        overload(function, target="cuda", strict=False, jit_options=options)(lambda *args: function)
    return function


class Kernel:
    """A CUDA schedule with a fixed thread block, on a one-dimensional grid."""

    def __init__(
        self, schedule: Callable[..., None], block: tuple[int, int], resident: int = 1
    ) -> None:
        for shared in lanes.PRIMITIVES + lanes.BODIES:
            inlined(shared)
        self.schedule, self.block = schedule, block
        self.threads = block[0] * block[1]
        self._dispatcher = jit_cached(cuda.jit, schedule, launch_bounds=(self.threads, resident))

    def __call__(self, blocks: int, *args: Any) -> None:
        """Queue the kernel on CuPy's current stream, without waiting for the device."""
        if blocks:
            self.launch(blocks, *map(_contiguous, args))

    def launch(self, blocks: int, *args: Any) -> None:
        import cupy

        pointer = cupy.cuda.get_current_stream().ptr
        stream = cuda.external_stream(pointer) if pointer else 0
        views = [cuda.as_cuda_array(x, sync=False) if cuda.is_cuda_array(x) else x for x in args]
        self._dispatcher[blocks, self.block, stream](*views)


def kernel(block: tuple[int, int], resident: int = 1) -> Callable[[Callable[..., None]], Kernel]:
    """Room for more `resident` blocks on a multiprocessor hides waits, but may cost spills."""
    return lambda schedule: Kernel(schedule, block, resident)


def _contiguous(argument: Array) -> Array:
    # One layout means one compilation. Outputs are always fresh, so they are never copied.
    strided = getattr(argument, "ndim", 0) and not argument.flags.c_contiguous
    return argument.copy(order="C") if strided else argument


def scalar_like(array: Array, number: float) -> np.floating:
    """`number` as a kernel argument. A Python float would bring float64 in."""
    scalar: np.floating = array.dtype.type(number)
    return scalar


def pieces(length: int, step: int) -> int:
    """How many steps cover `length`."""
    return (length + step - 1) // step


inlined(pieces)
