"""A raw array in a file, read a window at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError

_MAPPED_BYTES = 1 << 23


@dataclass(frozen=True)
class MappedArray:
    """Three axes in C order.

    Mapped pages count as the process's memory, so each read maps a little of the file at a time
    and lets it go.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int

    def __post_init__(self) -> None:
        expected = self.offset + math.prod(self.shape) * self.dtype.itemsize
        if (actual := self.path.stat().st_size) < expected:
            raise InputError(f"is cut short: expected {expected} bytes, but found {actual}")

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        outer, middle, inner = (range(n)[part] for n, part in zip(self.shape, index, strict=True))
        out = np.empty((len(outer), len(middle), len(inner)), self.dtype.newbyteorder("="))
        size = self.dtype.itemsize
        strides = self.shape[1] * self.shape[2] * size, self.shape[2] * size, size
        step = max(_MAPPED_BYTES // strides[0], 1)
        with self.path.open("rb") as file:
            for first in range(0, len(outer), step):
                part = out[first : first + step]
                corner = outer[first], middle[0], inner[0]
                start = self.offset + sum(i * n for i, n in zip(corner, strides, strict=True))
                span = size + sum((i - 1) * n for i, n in zip(part.shape, strides, strict=True))
                mapped = np.memmap(file, np.uint8, "r", start, span)
                part[...] = np.ndarray(part.shape, self.dtype, mapped, strides=strides)
        return out
