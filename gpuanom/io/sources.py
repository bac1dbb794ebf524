"""Opening any supported file as a source of tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .raster import RasterSource


@dataclass(frozen=True)
class Reading:
    """The user's choices of what to read from a file."""

    bidx: Sequence[int] | None = None
    nodata: float | None = None
    raw: bool = False  # stored values, with no palette, scale or offset


def open_source(name: str, reading: Reading) -> RasterSource:
    return RasterSource(name, reading.bidx, reading.nodata, reading.raw)
