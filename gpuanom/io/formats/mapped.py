"""A raw array in a file, read a window at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from io import BufferedIOBase, BufferedReader, FileIO
from pathlib import Path

import numpy as np

from ...errors import InputError

_MAPPED_BYTES = 1 << 23
_BYTES_FOR_A_FAULT = 1 << 16  # what Linux maps at once, which costs several short reads
_BUFFER_BYTES = 64  # so that a short read fetches no more than it needs


@dataclass(frozen=True)
class MappedArray:
    """Three axes in C order.

    Runs that are long or far apart are read, and the rest is mapped. Mapped pages count as the
    process's memory, so each read maps a little of the file at a time and lets it go.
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
        out, slab = np.empty([len(x) for x in ranges], self.dtype), self._strides[0]
        start = self.offset + sum(x[0] * n for x, n in zip(ranges, self._strides, strict=True))
        with BufferedReader(FileIO(self.path), _BUFFER_BYTES) as file:
            if self._span(out) == out.nbytes:
                _read(file, start, out)
            elif self._span(out[:1]) == out[0].nbytes and slab >= _BYTES_FOR_A_FAULT:
                for number, run in enumerate(out):
                    _read(file, start + number * slab, run)
            else:
                step = max(_MAPPED_BYTES // slab, 1)
                for first in range(0, len(out), step):
                    part = out[first : first + step]
                    mapped = np.memmap(file, np.uint8, "r", start + first * slab, self._span(part))
                    part[...] = np.ndarray(part.shape, self.dtype, mapped, strides=self._strides)
        return out.astype(self.dtype.newbyteorder("="), copy=False)

    @property
    def _strides(self) -> tuple[int, int, int]:
        size = self.dtype.itemsize
        return self.shape[1] * self.shape[2] * size, self.shape[2] * size, size

    def _span(self, part: np.ndarray) -> int:
        """The bytes of the file from the start of a window of this shape to its end."""
        gaps = zip(part.shape, self._strides, strict=True)
        return part.itemsize + sum((length - 1) * stride for length, stride in gaps)


def _read(file: BufferedIOBase, start: int, out: np.ndarray) -> None:
    file.seek(start)
    if file.readinto(out.data) < out.nbytes:
        raise InputError("was cut short while it was being read")
