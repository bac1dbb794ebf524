"""From a source's raw window to the tile that a detector asked for, and back."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..backend import Backend
from ..core.arrays import Array, cut, dense, device, full, namespace, only
from ..core.window import Shape, Window
from ..detectors.account import Unsearched
from ..detectors.protocol import Scene, Tile, View
from ..detectors.validity.fill import without_unlit_spectra
from ..inputs.source import Source
from ..ops.resampling import Resampling
from .counting import TileCount
from .cubes import in_float32, load_features, load_spectra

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
        tile = self._loaded(core, halo)
        return tile if _holds_data(tile) else None

    def scores(
        self, window: Window, halo: Shape, score: Callable[[Tile], Array]
    ) -> tuple[Array | None, TileCount]:
        """Scores for a window of the source's own grid, or None if it has no data; and counts."""
        xp = self.backend.xp
        back = Resampling(self.view.shape, self.source.scene.shape)
        tile = self._loaded(back.needs(window) if self.resamples else window, halo)
        fills = [pixels for _, _, pixels in tile.notes]  # loading notes nothing else
        holds_data = _holds_data(tile)
        scores = score(tile) if holds_data else full(tile.core.shape, math.nan, tile.pixels)
        unsearched = xp.isnan(scores[(0,) * (scores.ndim - 2) + (...,)])
        # Notes explain only unsearched pixels. A GPU would have to wait to learn that it has none.
        if self.view.sharp_black and (self.backend.on_gpu or xp.any(unsearched)):
            _note_zeros_as_fill(tile)
        if self.resamples:
            present = self._raw(window)[1]
            scores, searched = back.apply(
                self.backend, only(scores, ~unsearched), ~unsearched, window
            )
            searched &= present
            scores = xp.where(searched, scores, math.nan)
        else:
            searched = ~unsearched
            present = cut(tile.valid, tile.local_core)
            for fill in fills:
                present = present | fill
        return scores if holds_data else None, TileCount.of(tile, unsearched, present, searched)

    def _loaded(self, core: Window, halo: Shape) -> Tile:
        window = core.aligned(self.block).grown(halo).clipped(Window.whole(self.view.shape))
        if self.view.condense is not None:
            pixels, valid = load_features(self.source, self.backend, window, self.view.condense)
        elif self.view.unchecked:
            pixels, valid = load_spectra(self.source, self.backend, window)
        elif self.view.fill_margin is not None:
            return self._without_fill(core, window, self.view.fill_margin)
        else:
            pixels, valid = self._viewed(window)
        return Tile(pixels, valid, window, core, self.backend)

    def _raw(self, window: Window) -> tuple[Array, Array]:
        """Integers or float32, and where they are present and every band is finite."""
        xp = self.backend.xp
        raw, masks = self.source.read(window, target_scale(self.source.scene, self.view))
        raw = self.backend.upload(raw)  # in its own type, which is often a quarter of the bytes
        if xp.isdtype(raw.dtype, "real floating"):
            raw = in_float32(raw)
            valid = _finite(raw)
        else:
            valid = xp.ones(window.shape, dtype=xp.bool, device=device(raw))
        for mask in masks:
            valid &= self.backend.upload(mask)
        return raw, without_unlit_spectra(raw, valid, self.backend)

    def _viewed(self, window: Window) -> tuple[Array, Array]:
        return self._resampled(window) if self.resamples else self._read(window)

    def _without_fill(self, core: Window, window: Window, margin: int) -> Tile:
        around = window.grown((margin, margin)).clipped(Window.whole(self.view.shape))
        pixels, valid = self._viewed(around)
        rule = self.source.scene.flat_fill
        rule = replace(
            rule,
            noisy_white=rule.noisy_white and not self.view.is_negative,
            keeps_black=self.view.sharp_black,
            keeps_smooth=self.view.seeks_smooth,
            blended=self.resamples,
        )
        fill = rule.find(pixels, valid, self.backend)
        tile = Tile(pixels, valid, around, core, self.backend)
        if fill is not None:
            valid = valid & ~fill
            tile = replace(tile, pixels=only(pixels, valid), valid=valid)
            tile.note_unsearched(Unsearched.FILL, cut(fill, tile.local_core))
        return tile.clipped(window)

    def _read(self, window: Window) -> tuple[Array, Array]:
        raw, valid = self._raw(window)
        pixels = in_float32(raw)
        if self.view.brightness:
            pixels = self.source.scene.brightness(pixels)
        return self._zeroed(pixels, valid), valid

    def _zeroed(self, pixels: Array, valid: Array) -> Array:
        return pixels if self.backend.can_skip(~valid) else only(pixels, valid)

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


def _note_zeros_as_fill(tile: Tile) -> None:
    """Exact zeros that a detector leaves out as black are a border, and so are not valid."""
    zeros = cut(tile.valid, tile.local_core) & (cut(tile.pixels, tile.local_core) == 0)
    tile.note_unsearched(Unsearched.FILL, zeros)
    # The first note of a pixel counts, so zeros in a water column keep that cause.
    tile.notes.sort(key=lambda note: note[0] is Unsearched.BLACK)


def target_scale(scene: Scene, view: View) -> float:
    """How many times larger than usual the targets are, for `Source.read`."""
    return max(scene.shape[0] / view.shape[0], scene.shape[1] / view.shape[1], 1.0)


def _holds_data(tile: Tile) -> bool:
    """Whether the core has a valid pixel. A GPU guesses that it has."""
    valid = cut(tile.valid, tile.local_core)
    guesses = tile.backend.guesses
    if guesses is not None and guesses.skips_unless_zero("empty tiles", valid):
        return True
    return bool(namespace(valid).any(dense(valid)))


def _finite(pixels: Array) -> Array:
    """Where every band is finite."""
    xp = namespace(pixels)
    if pixels.shape[0] == 1:
        return xp.isfinite(pixels[0, ...])
    return xp.all(xp.isfinite(pixels), axis=0)
