"""What the array API leaves out, for any library's arrays."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

from .window import Window

Array: TypeAlias = Any  # the standard has no runtime type

_CACHE_LINE = 64


def namespace(array: Array) -> Any:
    """The array-API namespace of `array`."""
    # NumPy 2 conforms by itself, and is quicker without the compatibility wrappers.
    return np if isinstance(array, np.ndarray) else array_api_compat.array_namespace(array)


def device(array: Array) -> Any:
    return array_api_compat.device(array)


def itemsize(array: Array) -> int:
    """Bytes in one value of a real floating array."""
    return int(namespace(array).finfo(array.dtype).bits) // 8


def empty(shape: tuple[int, ...], like: Array) -> Array:
    if isinstance(like, np.ndarray):
        return _on_a_cache_line(shape, like.dtype)
    return namespace(like).empty(shape, dtype=like.dtype, device=device(like))


def full(shape: tuple[int, ...], value: float, like: Array) -> Array:
    return namespace(like).full(shape, value, dtype=like.dtype, device=device(like))


def beside(like: Array, table: np.ndarray) -> Array:
    """A host table on the device of `like`, with floats in its precision."""
    if table.dtype.kind in "fc":
        width = itemsize(like) * (2 if table.dtype.kind == "c" else 1)
        converted = _on_a_cache_line(table.shape, np.dtype(f"{table.dtype.kind}{width}"))
        converted[...] = table
        table = converted
    return namespace(like).asarray(table, device=device(like))


def _on_a_cache_line(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Vectors that straddle two lines slow the kernels by a tenth."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _CACHE_LINE)


def to_host(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    if array_api_compat.is_cupy_array(array):
        return np.asarray(array.get())
    if array_api_compat.is_torch_array(array):
        return np.asarray(array.detach().cpu())
    return np.from_dlpack(array, device="cpu")


def clip(array: Array, low: float | None, high: float | None) -> Array:
    """The standard's ``clip``, whose wrapper for CuPy would wait for the device at each bound."""
    if isinstance(array, np.ndarray):
        return np.clip(array, low, high)
    xp = namespace(array)
    array = array if low is None else xp.maximum(array, low)
    return array if high is None else xp.minimum(array, high)


def dense(array: Array) -> Array:
    """`array`, packed now if it is a window of a GPU array, which each kernel would pack anew."""
    is_window = array_api_compat.is_cupy_array(array) and not array.flags.c_contiguous
    return array.copy(order="C") if is_window else array


def cut(array: Array, window: Window, fill: float = 0) -> Array:
    """A window of the last two axes, with `fill` where it reaches outside the array."""
    inside = window.clipped(Window.whole(array.shape))
    if inside == window:
        return array[(..., *window.slices)]
    padded = full((*array.shape[:-2], *window.shape), fill, array)
    if inside.size:
        padded[(..., *inside.within(window).slices)] = array[(..., *inside.slices)]
    return padded
