"""From a source's raw window to the tile that a detector asked for, and back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, cut, device, empty, namespace, only
from ..backend import Backend
from ..detectors.pieces import into_memory_order, pieces
from ..detectors.protocol import Tile, View
from ..ops.resampling import Resampling
from ..window import Shape, Window
from . import black
from .source import Source

_LUMA = (0.299, 0.587, 0.114)
_CUBE_VALUES_AT_ONCE = {False: 1 << 21, True: 1 << 25}  # on a CPU, and on a GPU
_ALL_BANDS = slice(None)
_SOURCE_PIXELS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Loader:
    source: Source
    view: View
    backend: Backend
    block: int = 1  # see `Detector.block`

    @property
    def resamples(self) -> bool:
        return self.view.shape != self.source.scene.shape

    def tile(self, core: Window, halo: Shape) -> Tile | None:
        """A window of the view on the backend's device, or None if its core holds no data."""
        window = core.aligned(self.block).grown(halo).clipped(Window.whole(self.view.shape))
        if self.view.condense is not None:
            pixels, valid = self._condensed(window, self.view.condense)
        elif self.view.unchecked:
            pixels, valid = self._unchecked(window)
        elif self.view.black_is_border:
            pixels, valid = self._inside_border(window)
        else:
            pixels, valid = self._viewed(window)
        if not namespace(valid).any(valid[core.within(window).slices]):
            return None
        return Tile(pixels, valid, window, core, self.backend)

    def scores(self, window: Window, halo: Shape, score: Callable[[Tile], Array]) -> Array | None:
        """Scores for a window of the source's own grid, or None if it holds no data."""
        if not self.resamples:
            tile = self.tile(window, halo)
            return None if tile is None else score(tile)
        back = Resampling(self.view.shape, self.source.scene.shape)
        tile = self.tile(back.needs(window), halo)
        if tile is None:
            return None
        xp, scores = self.backend.xp, score(tile)
        searched = ~xp.isnan(scores)
        scores, searched = back.apply(self.backend, only(scores, searched), searched, window)
        return xp.where(searched & self._raw(window)[1], scores, float("nan"))

    def _raw(self, window: Window, checked: slice = _ALL_BANDS) -> tuple[Array, Array]:
        """Integers or float32, and where they are present and the `checked` bands are finite."""
        xp = self.backend.xp
        raw, masks = self.source.read(window)
        raw = self.backend.upload(raw)  # in its own type, which is often a quarter of the bytes
        if xp.isdtype(raw.dtype, "real floating"):
            raw = _in_float32(raw)
            valid = _finite(raw[checked, ...])
        else:
            valid = xp.ones(window.shape, dtype=xp.bool, device=device(raw))
        for mask in masks:
            valid &= self.backend.upload(mask)
        return raw, black.without_black_spectra(raw, valid, self.backend)

    def _unchecked(self, window: Window) -> tuple[Array, Array]:
        middle = self.source.scene.bands // 2  # the test for black reads this band anyway
        raw, valid = self._raw(window, slice(middle, middle + 1))
        return _in_float32(raw), valid

    def _viewed(self, window: Window) -> tuple[Array, Array]:
        return self._resampled(window) if self.resamples else self._read(window)

    def _inside_border(self, window: Window) -> tuple[Array, Array]:
        around = window.grown((black.REACH, black.REACH)).clipped(Window.whole(self.view.shape))
        pixels, valid = self._viewed(around)
        kept = black.without_border(pixels, valid, self.resamples, self.backend)
        if kept is not valid:
            pixels = only(pixels, kept)
        return cut(pixels, window.within(around)), cut(kept, window.within(around))

    def _read(self, window: Window) -> tuple[Array, Array]:
        raw, valid = self._raw(window)
        pixels = _in_float32(raw)
        if self.view.brightness and self.source.scene.bands == len(_LUMA):
            pixels = sum(weight * pixels[band, ...] for band, weight in enumerate(_LUMA))
        elif self.view.brightness:
            pixels = pixels[0, ...]
        return self._zeroed(pixels, valid), valid

    def _zeroed(self, pixels: Array, valid: Array) -> Array:
        return pixels if self.backend.can_skip(~valid) else only(pixels, valid)

    def _condensed(
        self, window: Window, condense: Callable[[Array, Backend], Array]
    ) -> tuple[Array, Array]:
        xp = self.backend.xp
        planes: Array = None
        valid = xp.empty(window.shape, dtype=xp.bool, device=self.backend.device)
        most = _CUBE_VALUES_AT_ONCE[self.backend.on_gpu]
        for piece in pieces(window, self.source.scene, window.shape, most):
            place = piece.within(window).slices
            pixels, valid[place] = self._unchecked(piece)
            turn = into_memory_order(pixels)
            part = turn(condense(turn(pixels), self.backend))
            if planes is None:
                planes = empty((part.shape[0], *window.shape), part)
            planes[(..., *place)] = part
        valid &= ~xp.isnan(planes[0, ...])
        return self._zeroed(planes, valid), valid

    def _resampled(self, window: Window) -> tuple[Array, Array]:
        """Strip by strip, because the source window can be hundreds of times larger."""
        xp, forth = self.backend.xp, Resampling(self.source.scene.shape, self.view.shape)
        rows = max(window.rows * _SOURCE_PIXELS_AT_ONCE // forth.needs(window).size, 4)
        strips = [
            forth.apply(
                self.backend,
                *self._read(forth.needs(strip)),
                strip,
                sharp_black=self.view.sharp_black,
            )
            for strip in window.split((rows, window.cols))
        ]
        pixels, valid = zip(*strips, strict=True)
        return xp.concat(pixels), xp.concat(valid)


def _in_float32(pixels: Array) -> Array:
    """Bands that are interleaved by line are parted, so that each can be flattened with no copy."""
    if isinstance(pixels, np.ndarray) and pixels.strides[1] > pixels.strides[0] > pixels.strides[2]:
        return pixels.astype(np.float32, order="C")
    xp = namespace(pixels)
    return xp.astype(pixels, xp.float32, copy=False)


def _finite(pixels: Array) -> Array:
    """Where every band is finite."""
    xp = namespace(pixels)
    if pixels.shape[0] == 1:
        return xp.isfinite(pixels[0, ...])
    return xp.all(xp.isfinite(pixels), axis=0)
