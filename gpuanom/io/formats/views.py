"""Stored arrays seen another way. Nothing is read until a view is sliced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


class Stacked:
    """Planes of one shape, as an array with a new first axis."""

    def __init__(self, planes: Sequence[Any]) -> None:
        self._planes = planes
        self.shape = (len(planes), *planes[0].shape)
        self.dtype = np.result_type(*{plane.dtype for plane in planes})

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return np.stack([plane[index[1:]] for plane in self._planes[index[0]]], dtype=self.dtype)


class Flipped:
    """An array with one axis in reverse."""

    def __init__(self, array: Any, axis: int) -> None:
        self._array = array
        self._axis = axis
        self.shape = array.shape
        self.dtype = array.dtype

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        length = self.shape[self._axis]
        start, stop, _ = index[self._axis].indices(length)
        mirrored = list(index)
        mirrored[self._axis] = slice(length - stop, length - start)
        return np.ascontiguousarray(np.flip(self._array[tuple(mirrored)], self._axis))
