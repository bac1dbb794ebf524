"""Blocks of scores as zlib streams, in which only the runs of NaN are compressed.

Scores are noise to a compressor. Deflating them saves a tenth of the bytes, and with inflating
takes half as long as computing them. No library stores some parts of a stream and not others.
"""

from __future__ import annotations

import struct
import zlib
from functools import lru_cache

import numpy as np
from isal import isal_zlib

from ..tiling.grid import BLOCK

_START, _END = b"\x78\x01", b"\x03\x00"  # zlib's header, and an empty last piece
_STORED = struct.Struct("<xHH")  # before bytes as they are: their count, and its complement
_MOST_STORED = 0xFFFF
_NAN = np.array(np.nan, "<f4")
_SHORTEST_GAP = 16


def encode(block: np.ndarray) -> bytes:
    values = np.ascontiguousarray(block, "<f4").ravel()
    data, done = values.view(np.uint8).data, 0
    parts: list[bytes | memoryview] = [_START]
    for start, stop in [*_gaps(values), (len(data), len(data))]:
        while size := min(start - done, _MOST_STORED):
            parts += _STORED.pack(size, size ^ _MOST_STORED), data[done : done + size]
            done += size
        parts.append(_deflated_gap(stop - start))
        done = stop
    return b"".join([*parts, _END, struct.pack(">I", isal_zlib.adler32(data))])


def decode(data: bytes) -> np.ndarray:
    values = isal_zlib.decompress(data, bufsize=4 * BLOCK * BLOCK + 1)
    return np.frombuffer(values, "<f4").reshape(BLOCK, BLOCK)


def _gaps(values: np.ndarray) -> list[list[int]]:
    """Where each long run of NaN starts and stops, in bytes."""
    is_gap = np.zeros(len(values) + 2, bool)
    np.equal(values.view("<u4"), _NAN.view("<u4"), out=is_gap[1:-1])
    runs = np.flatnonzero(is_gap[1:] != is_gap[:-1]).reshape(-1, 2)
    return list((4 * runs[runs[:, 1] - runs[:, 0] >= _SHORTEST_GAP]).tolist())


@lru_cache(maxsize=4 * BLOCK)
def _deflated_gap(size: int) -> bytes:
    """A piece that refers to nothing before it, and ends on a whole byte."""
    deflater = zlib.compressobj(wbits=-15, memLevel=1, strategy=zlib.Z_FIXED)
    return deflater.compress(_NAN.tobytes() * (size // 4)) + deflater.flush(zlib.Z_SYNC_FLUSH)
