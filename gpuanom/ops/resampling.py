"""Resampling between two grids that cover the same ground, a window at a time.

An output pixel is the mean of the input over its own area, or over one input pixel's area if that
is larger, which is linear interpolation. Weights depend on position alone, never on the window.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, beside, namespace
from ..window import Shape, Window

_LEAST_COVER = 0.5001  # of an output pixel; exactly half must not hang on rounding


@dataclass(frozen=True)
class Resampling:
    source: Shape
    target: Shape

    def needs(self, window: Window) -> Window:
        """The source pixels that a window of the target is made from."""
        rows = self._taps(0, np.array([window.top, window.bottom - 1]))[0]
        cols = self._taps(1, np.array([window.left, window.right - 1]))[0]
        top, left = int(rows.min()), int(cols.min())
        return Window(top, left, int(rows.max()) + 1 - top, int(cols.max()) + 1 - left)

    def apply(
        self, values: Array, valid: Array, window: Window, *, sharp_black: bool = False
    ) -> tuple[Array, Array]:
        """Resample ``needs(window)``, whose invalid `values` are zero, to values and validity.

        With `sharp_black`, zero wins or loses a pixel whole, so an untagged border is not blurred.
        """
        xp = namespace(values)
        cover = share = self._mix(xp.astype(valid, values.dtype), window)
        valid = kept = cover > _LEAST_COVER
        if sharp_black:
            share = self._mix(xp.astype(values != 0, values.dtype), window)
            kept = valid & (share > _LEAST_COVER * cover)
        return xp.where(kept, self._mix(values, window) / share, 0.0), valid

    def _mix(self, plane: Array, window: Window) -> Array:
        xp = namespace(plane)
        origin = self.needs(window)
        # Gathering columns is the slow step, so it gets the smaller array.
        for axis in (0, 1) if self.target[0] < self.source[0] else (1, 0):
            index, weight = self._taps(
                axis, np.arange(window[axis], window[axis] + window[2 + axis])
            )
            index = beside(plane, index - origin[axis])
            weight = beside(plane, weight[:, :, None] if axis == 0 else weight)
            total = xp.take(plane, index[0, ...], axis=axis) * weight[0, ...]
            for tap in range(1, index.shape[0]):
                total += xp.take(plane, index[tap, ...], axis=axis) * weight[tap, ...]
            plane = total
        return plane

    def _taps(self, axis: int, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Source indices and their weights, both ``(taps, outputs)``."""
        ratio = self.source[axis] / self.target[axis]
        width = max(ratio, 1.0)
        start = (outputs + 0.5) * ratio - width / 2
        index = np.floor(start).astype(np.int64) + np.arange(math.ceil(width) + 1)[:, None]
        overlap = np.minimum(index + 1, start + width) - np.maximum(index, start)
        return index.clip(0, self.source[axis] - 1), overlap.clip(0) / width
