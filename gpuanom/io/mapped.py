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
        ranges = [range(n)[part] for n, part in zip(self.shape, index, strict=True)]
        out = np.empty([len(x) for x in ranges], self.dtype)
        size = self.dtype.itemsize
        strides = self.shape[1] * self.shape[2] * size, self.shape[2] * size, size
        corner = self.offset + sum(x[0] * n for x, n in zip(ranges, strides, strict=True))
        step = max(_MAPPED_BYTES // strides[0], 1)
        with self.path.open("rb") as file:
            for first in range(0, len(out), step):
                part, start = out[first : first + step], corner + first * strides[0]
                span = size + sum((i - 1) * n for i, n in zip(part.shape, strides, strict=True))
                if span > part.nbytes:
                    mapped = np.memmap(file, np.uint8, "r", start, span)
                    part[...] = np.ndarray(part.shape, self.dtype, mapped, strides=strides)
                    continue
                file.seek(start)  # with no gaps to skip, reading is twice as fast
                if file.readinto(part.data) < span:
                    raise InputError("was cut short while it was being read")
        return out.astype(self.dtype.newbyteorder("="), copy=False)
