"""A sample of an image that does not depend on how it is tiled."""

from __future__ import annotations

import math

import numpy as np

from ..core.arrays import Array, namespace, to_host
from ..core.window import Window

LEAST_SAMPLE = 256  # with fewer values than this, a caller looks at every pixel

_WANTED = 1 << 15
_WIDEST_STRIDE = 31


def sample_stride(pixels: int) -> int:
    """Odd, so that it keeps no step with the blocks of JPEG or of a resampled image."""
    return min(math.isqrt(pixels // _WANTED) | 1, _WIDEST_STRIDE)


def lattice_sample(plane: Array, window: Window, stride: int) -> np.ndarray:
    """The finite values of a plane that lies at `window`, on a lattice fixed to the image."""
    top, left = -window.top % stride, -window.left % stride
    if top >= window.rows or left >= window.cols:
        return np.empty(0, np.float32)
    values = to_host(plane[top::stride, left::stride])
    finite = np.isfinite(values)
    return values.flatten() if finite.all() else np.asarray(values[finite])


def valid_sample(pixels: Array, valid: Array, window: Window, stride: int) -> np.ndarray:
    """`lattice_sample` of the valid pixels."""
    return lattice_sample(namespace(pixels).where(valid, pixels, math.nan), window, stride)
