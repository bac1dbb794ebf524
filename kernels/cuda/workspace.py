"""Room for work that would overflow shared memory.

Each thread has its own column, so a warp's accesses coalesce. The workspace is sized for the L2
cache and not for the batch: a thread reuses its column for item after item.
"""

from __future__ import annotations

from ...core.arrays import Array, empty
from ..lanes import Plane
from .target import pieces

_BYTES = 32 << 20


def workspace(rows: int, items: int, threads: int, like: Array) -> tuple[int, Plane]:
    """How many blocks to launch, and a column for each of their threads."""
    blocks = min(pieces(items, threads), pieces(_BYTES, rows * threads * like.itemsize))
    return blocks, empty((rows, blocks * threads), like)
