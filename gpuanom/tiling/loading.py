"""From a source's raw window to the tile that a detector asked for, and back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..arrays import Array, cut, device, empty, full, namespace, only
from ..backend import Backend
from ..detectors.pieces import into_memory_order, pieces
from ..detectors.protocol import Tile, View
from ..ops.resampling import Resampling
from ..window import Shape, Window
from . import black
from .source import ArraySource, Source

_LUMA = (0.299, 0.587, 0.114)
_CUBE_VALUES_AT_ONCE = {False: 1 << 21, True: 1 << 25}  # on a CPU, and on a GPU
_FEW_BANDS = 8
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

    def _raw(self, window: Window) -> tuple[Array, Array]:
        """A cube that is read in one piece is uploaded and checked once, not in every pass."""
        source, scene = self.source, self.source.scene
        is_whole_cube = scene.is_cube and not self.view.brightness and window.shape == scene.shape
        if not (is_whole_cube and isinstance(source, ArraySource)):
            return self._checked(window)
        place = self.backend.library, str(self.backend.device)
        if place not in source.held:
            source.held[place] = self._checked(window)
        return source.held[place]

    def _checked(self, window: Window) -> tuple[Array, Array]:
        xp = self.backend.xp
        raw, masks = self.source.read(window)
        raw = self.backend.upload(raw)  # in its own type, which is often a quarter of the bytes
        if xp.isdtype(raw.dtype, "real floating"):
            raw = xp.astype(raw, xp.float32, copy=False)
            valid = _finite(raw)
        else:
            valid = xp.ones(window.shape, dtype=xp.bool, device=device(raw))
        for mask in masks:
            valid &= self.backend.upload(mask)
        return raw, black.without_black_spectra(raw, valid, self.backend)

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
        xp = self.backend.xp
        raw, valid = self._raw(window)
        pixels = xp.astype(raw, xp.float32, copy=False)
        if self.view.brightness and self.source.scene.bands == len(_LUMA):
            pixels = sum(weight * pixels[band, ...] for band, weight in enumerate(_LUMA))
        elif self.view.brightness:
            pixels = pixels[0, ...]
        return self._zeroed(pixels, valid), valid

    def _zeroed(self, pixels: Array, valid: Array) -> Array:
        if not self.view.zero_missing or self.backend.can_skip(~valid):
            return pixels
        return only(pixels, valid)

    def _condensed(
        self, window: Window, condense: Callable[[Array, Backend], Array]
    ) -> tuple[Array, Array]:
        xp, planes = self.backend.xp, None
        valid = xp.empty(window.shape, dtype=xp.bool, device=self.backend.device)
        most = _CUBE_VALUES_AT_ONCE[self.backend.on_gpu]
        for piece in pieces(window, self.source.scene, window.shape, most):
            place = piece.within(window).slices
            raw, valid[place] = self._raw(piece)
            turn = into_memory_order(raw)
            part = turn(condense(turn(xp.astype(raw, xp.float32, copy=False)), self.backend))
            if planes is None:
                planes = empty((part.shape[0], *window.shape), part)
            planes[(..., *place)] = part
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


def _finite(pixels: Array) -> Array:
    """Where every band is finite."""
    xp, bands = namespace(pixels), pixels.shape[0]
    if bands == 1:
        return xp.isfinite(pixels[0, ...])
    if bands <= _FEW_BANDS:
        return xp.all(xp.isfinite(pixels), axis=0)
    # Half their mean cannot overflow, and takes one pass with no array the size of the cube.
    turn, weights = into_memory_order(pixels), full((bands,), 0.5 / bands, pixels)
    return turn(xp.isfinite(xp.permute_dims(turn(pixels), (1, 2, 0)) @ weights))
