"""Taking in the arguments of the array functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Backend
from ..core.arrays import Array, itemsize, namespace, to_host
from ..core.cards import is_cupy
from ..core.xarrays import Unlabelled
from ..errors import InputError
from ..inputs.arrays import as_array, loaded

_WORKING_TYPES = np.dtype(np.float32), np.dtype(np.float64)


def floating(
    value: Any, name: str, backend: Backend, ndim: int | None = None, *, like: Array = None
) -> Array:
    """`value` on the backend, with masked values as NaN.

    It takes the precision of `like`; without that, float64 stays and all else becomes float32.
    """
    array = _in_memory(value, name, ndim)
    if like is None and is_cupy(array) and array.dtype in _WORKING_TYPES:
        return backend.upload(array)  # the card idles while the host makes its checks
    model = array if like is None else like
    is_float = namespace(model).isdtype(model.dtype, "real floating")
    precision = "float64" if is_float and itemsize(model) >= 8 else "float32"
    xp = namespace(array)
    return backend.upload(xp.astype(array, getattr(xp, precision), copy=False))


def on_host(value: Any, name: str, ndim: int | None = None) -> np.ndarray:
    """`value` as a NumPy array. Masked values are NaN."""
    return to_host(_in_memory(value, name, ndim))


def _in_memory(value: Any, name: str, ndim: int | None) -> Array:
    is_array = type(value) is np.ndarray or is_cupy(value)
    is_plain = is_array and value.dtype.isbuiltin == 1  # unlike JAX's float8
    if is_plain and value.dtype.kind in "biuf" and ndim in (None, value.ndim):
        return value
    array = as_array(value, name)
    if ndim is not None and len(array.shape) != ndim:
        raise InputError(f"{name} must have {ndim} axes, not shape {tuple(array.shape)}")
    array = loaded(array[...] if isinstance(array, Unlabelled) else array)
    if isinstance(array, np.ma.MaskedArray):
        kind = array.dtype if array.dtype.kind == "f" else np.float32
        array = np.ma.filled(array.astype(kind), np.nan)
    return array
