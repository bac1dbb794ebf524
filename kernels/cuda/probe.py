"""The smallest kernel, which shows that Numba compiles and CuPy launches on this machine."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, to_host
from .target import Kernel, cuda, scalar_like


def _scale(values: Array, row: int, factor: float) -> None:
    values[row, cuda.threadIdx.x] *= factor


def run(upload: Callable[[np.ndarray], Array]) -> None:
    """Raise an error unless a kernel with each kind of argument gives the right result."""
    values = upload(np.array([[1, 2], [3, 4]], np.float32))
    Kernel(_scale, (2, 1))(1, values, 1, scalar_like(values, 2))
    if to_host(values).tolist() != [[1, 2], [6, 8]]:
        raise ArithmeticError("a test kernel gave a wrong result")
