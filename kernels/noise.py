"""Counter-based noise: the body."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .lanes import Plane, body


class Job(NamedTuple):
    """The counters of the first row and column."""

    top: int
    left: int


@body
def mixed(number: int | np.uint32) -> np.uint32:
    # Numba widens every integer result, so each is narrowed again.
    bits = np.uint32(number)
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(bits ^ (bits >> np.uint32(16)))


@body
def uniform_of(like: Plane, counters: np.uint32, shift: float, span: float) -> float:
    """From the sum of a row's and a column's mixed counters. Lanes hold no integers."""
    odd = np.int32((mixed(counters) >> np.uint32(8)) | np.uint32(1))
    real = like.dtype.type
    value: float = (real(odd) * real(2.0**-24) - real(shift)) * real(span)
    return value
