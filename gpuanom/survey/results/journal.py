"""The finished tiles of a run, in a file that only grows, so that a crash loses none of them."""

from __future__ import annotations

import struct
import threading
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal import isal_zlib

from ...tiling.counting import no_counts
from ...window import Window

_TILE = struct.Struct("<7qI")  # window, blocks, bytes of samples, bytes in all; their checksum
_BLOCK = struct.Struct("<3q")  # row, column, bytes


@dataclass(frozen=True)
class ScoredTile:
    window: Window
    blocks: list[tuple[int, int, bytes]]  # row and column in blocks; NaN outside the window
    counts: np.ndarray  # of the pixels searched and unsearched; see `no_counts`
    samples: bytes  # for the overview
    seconds: tuple[float, float, float] = (0, 0, 0)  # to read, compute and encode


class Journal:
    """One thread appends, and any may read. A torn or damaged tail is dropped by `replay`."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self._file = path.open("r+b")
        self._lock, self._end = threading.Lock(), 0
        self._blocks = array("q")

    def close(self) -> None:
        self._file.close()

    @property
    def blocks(self) -> np.ndarray:
        """``(n, 4)``: the row, column, offset and size of each stored block."""
        return np.array(self._blocks, np.int64).reshape(-1, 4)

    def replay(self) -> Iterator[tuple[Window, np.ndarray, bytes]]:
        """The window, counts and samples of each whole tile. Call it before any is appended."""
        length = self._file.seek(0, 2)
        while len(head := self.read(self._end, _TILE.size)) == _TILE.size:
            *window, count, samples, size, checksum = _TILE.unpack(head)
            if not 0 <= size <= length:
                break
            body = self.read(self._end + _TILE.size, size)
            if isal_zlib.crc32(body, isal_zlib.crc32(head[:-4])) != checksum:
                break
            self._index(self._end, body, count)
            self._end += _TILE.size + size
            counts = np.frombuffer(body[: size - samples][-no_counts().nbytes :], "<i8")
            yield Window(*window), counts, body[size - samples :]
        self._file.truncate(self._end)

    def add(self, tile: ScoredTile) -> None:
        table = [_BLOCK.pack(row, col, len(data)) for row, col, data in tile.blocks]
        counts = tile.counts.astype("<i8").tobytes()
        body = b"".join([*table, *(data for *_, data in tile.blocks), counts, tile.samples])
        facts = *tile.window, len(table), len(tile.samples), len(body)
        checksum = isal_zlib.crc32(body, isal_zlib.crc32(_TILE.pack(*facts, 0)[:-4]))
        start = self.append(_TILE.pack(*facts, checksum))
        self.append(body)
        self._index(start, body, len(table))

    def append(self, data: bytes) -> int:
        """Store bytes and return their offset. Only whole tiles outlast the run."""
        with self._lock:
            start = self._file.seek(self._end)
            self._file.write(data)
            self._file.flush()
            self._end += len(data)
        return start

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def _index(self, start: int, body: bytes, count: int) -> None:
        offset = start + _TILE.size + count * _BLOCK.size
        for row, col, size in _BLOCK.iter_unpack(body[: count * _BLOCK.size]):
            self._blocks.extend((row, col, offset, size))
            offset += size
