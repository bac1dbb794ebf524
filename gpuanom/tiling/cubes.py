"""Loading a window of a cube: as spectra, or reduced piece by piece to a few planes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..backend import Backend
from ..core.arrays import Array, empty, namespace, only
from ..core.window import Window
from ..detectors.pieces import into_memory_order, pieces
from ..detectors.validity.fill import without_unlit_spectra
from ..inputs.source import Source


def load_spectra(source: Source, backend: Backend, window: Window) -> tuple[Array, Array]:
    """Return the float32 bands of a window, and where they are valid; see `View.unchecked`."""
    xp = backend.xp
    raw, masks = source.read(window)
    raw = backend.upload(raw)  # in its own type, which is often a quarter of the bytes
    pixels = in_float32(raw)
    valid = xp.isfinite(pixels[source.scene.bands // 2, ...])
    for mask in masks:
        valid &= backend.upload(mask)
    return pixels, without_unlit_spectra(pixels, valid, backend)


def load_features(
    source: Source, backend: Backend, window: Window, condense: Callable[[Array, Backend], Array]
) -> tuple[Array, Array]:
    """Return the planes that `condense` makes of a window, and where they are valid."""
    xp = backend.xp
    planes: Array = None
    valid = xp.empty(window.shape, dtype=xp.bool, device=backend.device)
    for piece in pieces(window, source.scene, window.shape, backend.sizes.cube_values):
        place = piece.within(window).slices
        pixels, valid[place] = load_spectra(source, backend, piece)
        turn = into_memory_order(pixels)
        part = turn(condense(turn(pixels), backend))
        if planes is None:
            planes = empty((part.shape[0], *window.shape), part)
        planes[(..., *place)] = part
    valid &= ~xp.isnan(planes[0, ...])
    return planes if backend.can_skip(~valid) else only(planes, valid), valid


def in_float32(pixels: Array) -> Array:
    """Bands that are interleaved by line are parted, so that each can be flattened with no copy."""
    if isinstance(pixels, np.ndarray) and pixels.strides[1] > pixels.strides[0] > pixels.strides[2]:
        return pixels.astype(np.float32, order="C")
    xp = namespace(pixels)
    return xp.astype(pixels, xp.float32, copy=False)
