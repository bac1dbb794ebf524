"""The vocabulary of kernel bodies.

A body computes on *lanes*: adjacent columns of one row of a 2-D array. On the CPU a value is a
SIMD vector that starts at ``col``. In a CUDA thread it is the single number at ``col``, and the
warp is the vector. Values take ``+ - * /``, ``abs`` and the functions below.

The definitions here are the one-lane meaning, which CUDA compiles as it stands;
`cpu.vectors` supplies the wide one. Bodies are plain Python, so they also run in a debugger.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

Lanes: TypeAlias = Any
Plane: TypeAlias = Any  # a 2-D floating array whose rows are contiguous

_Function = TypeVar("_Function", bound=Callable[..., Any])

GROUP = 8

PRIMITIVES: list[Callable[..., Any]] = []
BODIES: list[Callable[..., Any]] = []


def body(function: _Function) -> _Function:
    """Mark a function that both targets may call. Each target registers it for itself."""
    BODIES.append(function)
    return function


def primitive(function: _Function) -> _Function:
    """Mark a function whose definition is its meaning on one lane."""
    PRIMITIVES.append(function)
    return function


@primitive
def load(plane: Plane, row: int, col: int) -> Lanes:
    # Unsigned indices spare Numba's test for negative ones.
    return plane[np.uint64(row), np.uint64(col)]


@primitive
def store(plane: Plane, row: int, col: int, value: Lanes) -> None:
    plane[np.uint64(row), np.uint64(col)] = value


@body
def _is_inside(plane: Plane, row: int, col: int) -> bool:
    # As unsigned numbers, negative indices are too large.
    rows, cols = np.uint64(plane.shape[0]), np.uint64(plane.shape[1])
    return bool((np.uint64(row) < rows) & (np.uint64(col) < cols))


@primitive
def load_inside(plane: Plane, row: int, col: int) -> Lanes:
    """`load`, with zero in the lanes that lie outside the plane."""
    if _is_inside(plane, row, col):
        return load(plane, row, col)
    return constant(plane, 0)


@primitive
def store_inside(plane: Plane, row: int, col: int, value: Lanes) -> None:
    """`store`, leaving out the lanes that lie outside the plane."""
    if _is_inside(plane, row, col):
        store(plane, row, col, value)


@primitive
def load_group_sum(plane: Plane, row: int, col: int) -> Lanes:
    """The sum of the `GROUP` values that start at each lane. It may read a vector further."""
    total = load(plane, row, col)
    for offset in range(1, GROUP):
        total = total + load(plane, row, col + offset)
    return total


@primitive
def gather(plane: Plane, row: int, cols: Lanes) -> Lanes:
    """For each lane, the element in the column that it holds."""
    return load(plane, row, int(cols))


@primitive
def broadcast(plane: Plane, row: int, col: int) -> Lanes:
    """One element, in every lane."""
    return load(plane, row, col)


@primitive
def constant(plane: Plane, number: float) -> Lanes:
    """`number` in every lane, in the precision of `plane`. A bare literal would be float64."""
    return plane.dtype.type(number)


@primitive
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """``a * b + c`` in one instruction, even where the same product is used again."""
    return a * b + c


@primitive
def sqrt(value: Lanes) -> Lanes:
    return math.sqrt(value)


@primitive
def finite_or(value: Lanes, otherwise: Lanes) -> Lanes:
    return value if math.isfinite(value) else otherwise


@primitive
def where_less(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """`then` where ``a < b``, else (NaN included) `otherwise`."""
    return then if a < b else otherwise


@primitive
def greater(a: Lanes, b: Lanes) -> Lanes:
    """The greater, or the one that is not NaN."""
    return a if a > b or math.isnan(b) else b


@primitive
def any_positive(value: Lanes, lanes: int) -> bool:
    """Whether one of the first so many `lanes` is over zero."""
    return bool(lanes > 0 and value > np.float32(0))


@body
def minimum(value: Lanes, bound: Lanes) -> Lanes:
    """A NaN `value` stays NaN."""
    return where_less(bound, value, bound, value)


@body
def maximum(value: Lanes, bound: Lanes) -> Lanes:
    """A NaN `value` stays NaN."""
    return where_less(value, bound, bound, value)
