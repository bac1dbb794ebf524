"""Leaving out bands that hold no data, each of which would otherwise mask every pixel."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Array, namespace, to_host
from ..window import Shape, Window

_PROBE_COLS = 1024
_PROBE_ROWS = (0.5, 0.25, 0.75, 0.125, 0.875, 0.375, 0.625, 0.0, 0.999)  # of the scene's height
_ENOUGH_ROWS = 3


def live_bands(present: Callable[[Window], Array], shape: Shape, bands: int) -> list[int]:
    """The indices of the bands that have data in a few rows; or of all, if none has.

    `present` says which values of a window, ``(bands, rows, cols)``, are not missing.
    """
    seen, rows_with_data = np.zeros(bands, bool), 0
    for row in dict.fromkeys(int(share * shape[0]) for share in _PROBE_ROWS if bands > 1):
        here = np.zeros(bands, bool)
        for window in Window(row, 0, 1, shape[1]).split((1, _PROBE_COLS)):
            values = present(window)
            here |= to_host(namespace(values).any(values, axis=(1, 2)))
            if (seen | here).all():
                break
        seen, rows_with_data = seen | here, rows_with_data + bool(here.any())
        if seen.all() or rows_with_data == _ENOUGH_ROWS:
            break
    return np.flatnonzero(seen).tolist() or list(range(bands))


def some_bands(pixels: Array, indices: Sequence[int]) -> Array:
    """Copied run by run, which keeps the interleave and is far faster than indexing."""
    if list(indices) == list(range(pixels.shape[0])):
        return pixels
    runs = np.split(np.array(indices), np.flatnonzero(np.diff(indices) != 1) + 1)
    parts = [pixels[int(run[0]) : int(run[-1]) + 1, ...] for run in runs]
    return parts[0] if len(parts) == 1 else namespace(pixels).concat(parts)
