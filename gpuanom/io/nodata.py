"""Telling stored values from those that mark missing data."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np


def unmarked(values: np.ndarray, marks: Iterable[float | None]) -> list[np.ndarray]:
    """For each nodata value that is given, where `values` differ from it. NaN needs no mask."""
    return [_differs(values, mark) for mark in marks if mark is not None and mark == mark]


def present(values: np.ndarray, marks: Iterable[float | None]) -> np.ndarray:
    """Where `values` are finite, and none of the nodata values."""
    return np.asarray(np.logical_and.reduce([np.isfinite(values), *unmarked(values, marks)]))


def _differs(values: np.ndarray, nodata: float) -> np.ndarray:
    if values.dtype.kind != "f":
        return np.asarray(values != nodata)
    with np.errstate(over="ignore", invalid="ignore"):
        # The extremes of a float type are often tagged with too few digits.
        if abs(nodata) > 1e30:
            return np.asarray(~(values / np.float64(nodata) > 0.99))
        return np.asarray(values != values.dtype.type(nodata))
