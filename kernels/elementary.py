"""More of the vocabulary of `lanes`. `cpu.elementary` supplies the wide meaning."""

from __future__ import annotations

import math

import numpy as np

from .lanes import Lanes, Plane, body, load, maximum, minimum, primitive


@primitive
def rough_quotient(a: Lanes, b: Lanes) -> Lanes:
    """``a / b``. On a card, float32 errs by up to two last places, and needs b in 1e-37 to 1e37."""
    return a / b


@primitive
def chance_against(x: Lanes, odds: Lanes) -> Lanes:
    """``1 / (1 + odds 2**x)``. On the CPU, x is held to ``+-100``, or ``+-860`` in float64."""
    one = type(x)(1)
    return one / (one + odds * math.exp2(x))


@body
def lowered(least: Lanes, x: Lanes) -> Lanes:
    """A running minimum, which starts as a number and leaves out NaN."""
    return minimum(least, x)


@body
def raised(most: Lanes, x: Lanes) -> Lanes:
    """A running maximum, which starts as a number and leaves out NaN."""
    return maximum(most, x)


@primitive
def asin_of_root(square: Lanes) -> Lanes:
    """``asin(sqrt(square))``, for a square between 0 and 1, or NaN."""
    return math.asin(math.sqrt(square))


@primitive
def clamped(value: Lanes, bound: Lanes) -> Lanes:
    """`value`, held within ``+-bound``. What becomes of NaN depends on the target."""
    return max(min(value, bound), -bound)


@primitive
def any_less(a: Lanes, b: Lanes) -> bool:
    """Whether ``a < b`` in any lane."""
    return bool(a < b)


@primitive
def load_as(like: Plane, plane: Plane, row: int, col: int) -> Lanes:
    """`load`, in the precision and with the lanes of `like`, which is at least as precise."""
    return like.dtype.type(load(plane, row, col))


@primitive
def load_mask(like: Plane, mask: Plane, row: int, col: int) -> Lanes:
    """One where `mask` is true, else zero, in the lanes of `like`. Lane 0 must be inside."""
    return like.dtype.type(1) if mask[np.uint64(row), np.uint64(col)] else like.dtype.type(0)


@primitive
def log(value: Lanes) -> Lanes:
    """The natural logarithm. On the CPU it is for positive, normal float32 numbers."""
    return math.log(value)


@primitive
def exp(value: Lanes) -> Lanes:
    """The exponential. The CPU takes it a lane at a time, so it is for results that are rare."""
    return math.exp(value)


@primitive
def expect(plane: Plane, row: int, col: int, count: int) -> None:
    """Let a CPU fetch `count` values that will be loaded later. They need not exist."""
