"""The `sonar` method: a matched subspace for highlight and shadow, at a locally judged scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import attrgetter, iadd, sub
from typing import Any

import numpy as np

from ...arrays import Array, clip, cut, full, namespace, only
from ...errors import InputError
from ...ops.correlation import correlate
from ...ops.ring import Ring, ring_energy
from ...tables import FilterBank
from ...window import Shape, Window
from ..account import Description
from ..layer import Layer
from ..protocol import Detector, FitPass, Scene, Tile, View
from ..scale import TargetSize, brightness_view
from . import shapes, waterfall
from .level import LevelPass

NATIVE_SIZE = 20  # pixels across track of an object and its shadow

# Amplitudes are in units of the scene's level.
_BLACK = 0.1371
_BRIGHTEST = 1e3
_BLACK_RUN = 81  # four targets, which is longer than any shadow worth keeping
_BLACK_FRINGE = 61  # enough to reach the tip of a wedge
_BLACK_BLEND = 5  # resampling and JPEG mix black into the pixels around it
_OFFSET = 0.07  # of the local mean; it keeps the root from stretching the darkest values

_WHITEST = 1e-3  # the share of pixels that may be wild, or overshoot, when white is judged
_OVERSHOOT = 1.05

_SIGMA_PER_MEAN_DEVIATION = 1.2533
_SCALE_FLOOR = 0.02
_LEAST_RING_COVER = 0.15


@dataclass(frozen=True)
class _Recipe:
    gain_boxes: tuple[Shape, ...]
    ring: Ring
    signed: bool


_MOSAIC = _Recipe(((41, 41),), ((49, 49), (25, 25)), signed=True)
_WATERFALL = _Recipe(((41, 1), (1, 81)), ((41, 57), (17, 33)), signed=False)


def build(
    scene: Scene,
    *,
    waterfall: bool = False,
    target_size: TargetSize | None = None,
    decibels: bool = False,
    white_shadows: bool = False,
    basis: np.ndarray | None = None,
) -> Sonar:
    if basis is not None and basis.shape[:1] + basis.shape[2:] != (1, shapes.CHIP, shapes.CHIP):
        raise InputError(f"the model's chips have shape {basis.shape}, which does not suit sonar")
    looks = shapes.drawn_looks() if basis is None else shapes.Looks(basis[0])
    view = replace(brightness_view(scene, target_size, NATIVE_SIZE), sharp_black=not decibels)
    return Sonar(view, looks, waterfall, decibels, white_shadows, not scene.is_tiled)


@dataclass(frozen=True)
class Sonar(Detector):
    grid: View
    looks: shapes.Looks
    is_waterfall: bool
    decibels: bool
    white_shadows: bool
    stored_in_lines: bool
    white: float | None = None  # the value that stands for no echo, if shadows are drawn white
    level: float | None = None
    sampled_in_vain: bool = False
    seabed: waterfall.Seabed | None = None

    @property
    def view(self) -> View:
        return self.grid

    @property
    def halo(self) -> Shape:
        black = _BLACK_RUN // 2 + _BLACK_FRINGE // 2 + _BLACK_BLEND // 2
        return self._gain_halo[0] + black, self._gain_halo[1] + black

    @property
    def bytes_per_pixel(self) -> int:
        return 64

    @property
    def threshold(self) -> float:
        return 70.0  # a contact or two to a megapixel of real, empty seabed

    @property
    def separation(self) -> int:
        return NATIVE_SIZE

    def describe(self) -> Description:
        return Description(NATIVE_SIZE)

    def next_pass(self) -> FitPass[Any] | None:
        shape = self.grid.shape
        level_pass = partial(LevelPass, shape, self.sampled_in_vain, self.stored_in_lines)
        if self.white_shadows and not self.decibels and self.white is None:
            return level_pass(attrgetter("pixels"), self._whitened, _WHITEST)
        if self.level is None:
            return level_pass(self._lit, self._levelled)
        if self.is_waterfall and self.seabed is None and not self._is_blank:
            return waterfall.SeabedPass(shape, self._relative, _BLACK, self._tracked)
        return None

    def score(self, tile: Tile) -> Array:
        recipe, scores = self._recipe, full(tile.core.shape, math.nan, tile.pixels)
        for side, part, residual in self.residuals(tile):
            looks = self.looks.any_heading if side is None else [self.looks.sides[side]]
            found = _energy(residual, looks, recipe)
            scores[part.core.within(tile.core).slices] = found * self._weight
        return scores

    def residuals(self, tile: Tile) -> Iterator[tuple[int | None, Tile, Layer]]:
        """What the chips are matched with: for each side of a waterfall, or once for a mosaic."""
        if self._is_blank:
            return
        if self.seabed is None:
            yield None, tile, self._residual(Layer.of(tile, self._relative(tile)))
            return
        for side, bounds in enumerate(waterfall.sides(self.grid.shape)):
            if tile.core.clipped(bounds).size:
                half = tile.clipped(bounds)
                layer = Layer.of(half, self._relative(half))
                yield side, half, self._residual(layer.without(~self.seabed.covers(side, half)))

    def amplitude(self, tile: Tile) -> Array:
        """The strength of the echo, and zero where a pixel is not valid."""
        pixels = tile.pixels
        if self.decibels:
            return only(10.0 ** (pixels / (-20 if self.white_shadows else 20)), tile.valid)
        if self.white:
            return only(clip(self.white - pixels, 0.0, None), tile.valid)
        return pixels

    @property
    def _recipe(self) -> _Recipe:
        return _WATERFALL if self.is_waterfall else _MOSAIC

    @property
    def _weight(self) -> float:
        """Measured on empty seabed, so that one threshold suits every recipe and size of basis."""
        return float((3 / len(self.looks.sides[0])) ** (1 / 3)) if self.is_waterfall else 0.5

    @property
    def _is_blank(self) -> bool:
        return not self.level or (self.is_waterfall and waterfall.is_too_narrow(self.grid.shape))

    @property
    def _residual_halo(self) -> Shape:
        rows, cols = self._recipe.ring[0]
        reach = shapes.CHIP // 2 + shapes.AR_STENCIL.anchor[0]
        return rows // 2 + reach, cols // 2 + reach

    @property
    def _gain_halo(self) -> Shape:
        rows, cols = self._residual_halo
        for box in self._recipe.gain_boxes:
            rows, cols = rows + box[0] // 2, cols + box[1] // 2
        return rows, cols

    def _whitened(self, brightest: float | None) -> Sonar:
        """White is the top of the range that holds the values: 1, 255, 4095, 65535 and so on."""
        if brightest is None:
            return replace(self, sampled_in_vain=True)
        return replace(self, white=2.0 ** math.ceil(math.log2(brightest / _OVERSHOOT + 1)) - 1)

    def _levelled(self, level: float | None) -> Sonar:
        return replace(self, level=level, sampled_in_vain=level is None)

    def _tracked(self, seabed: waterfall.Seabed) -> Sonar:
        return replace(self, seabed=seabed)

    def _lit(self, tile: Tile) -> Array:
        """The amplitudes that set the level. A black border stays black, whatever the polarity."""
        values = self.amplitude(tile)
        return only(values, tile.pixels > 0) if self.white else values

    def _relative(self, tile: Tile) -> Array:
        return clip(self.amplitude(tile) / self.level, 0.0, _BRIGHTEST)

    def _residual(self, layer: Layer) -> Layer:
        """Each step needs less halo than the last, so the layer shrinks as it goes."""
        searched = _without_black_areas(layer)
        if self.white and self.level:  # a border can be black as drawn, too
            drawn = replace(layer, values=self.white / self.level * layer.weight - layer.values)
            searched = searched.without(_without_black_areas(drawn).weight == 0)
        layer = searched.trimmed(self._gain_halo)
        for box in self._recipe.gain_boxes:
            layer = _over_local_mean(layer, box)
        return _evened(layer.trimmed(self._residual_halo)).filtered(shapes.AR_STENCIL)


def _without_black_areas(layer: Layer) -> Layer:
    """Leave out black that cannot be shadow, and the dark pixels that fringe it."""
    xp = namespace(layer.values)
    over_black = layer.values - _BLACK * layer.weight
    down, across = (layer.sums(over_black, box) for box in ((_BLACK_RUN, 1), (1, _BLACK_RUN)))
    black = (down < 0) | (across < 0)
    if layer.backend.can_skip(black):
        return layer

    def near(pixels: Array, box: Shape) -> Array:
        return layer.sums(xp.astype(pixels, xp.float32) * layer.weight, box) > 0

    black |= near(black, (_BLACK_FRINGE, _BLACK_FRINGE)) & (over_black < 0)
    return layer.without(near(black, (_BLACK_BLEND, _BLACK_BLEND)))


def _over_local_mean(layer: Layer, box: Shape) -> Layer:
    total, ratio = layer.sums(layer.values, box), layer.sums(layer.weight, box)
    total += 1e-20  # where no pixel is valid, zero is divided by this
    ratio *= layer.values
    ratio /= total
    return replace(layer, values=ratio)


def _evened(layer: Layer) -> Layer:
    """``2 (sqrt(ratio) - 1)``, which gives speckle much the same spread in light and shade."""
    root = namespace(layer.values).sqrt(layer.values + _OFFSET)
    root *= 2 / math.sqrt(1 + _OFFSET)
    root -= 2
    root *= layer.weight
    return replace(layer, values=root)


def _energy(layer: Layer, looks: list[FilterBank], recipe: _Recipe) -> Array:
    """The energy summed over the looks, each response judged against its own ring.

    A compact object answers to several looks and a line to few, so the sum beats the greatest.
    """
    xp, run, ring = namespace(layer.values), layer.backend.run, recipe.ring
    (outer_rows, outer_cols), (inner_rows, inner_cols) = ring
    around = layer.core.grown((outer_rows // 2, outer_cols // 2))
    around = around.clipped(Window.whole(layer.values.shape))
    count = sub(*(cut(layer.sums(layer.weight, box), layer.core) for box in ring))
    per_pixel, core = _SIGMA_PER_MEAN_DEVIATION / count, layer.core.within(around)

    def energy(bank: FilterBank) -> Array:
        responses = run(correlate, layer.values, bank, around, layer.weight)
        return run(ring_energy, responses, per_pixel, core, ring, _SCALE_FLOOR, recipe.signed)

    total = reduce(iadd, map(energy, looks))
    least = _LEAST_RING_COVER * (outer_rows * outer_cols - inner_rows * inner_cols)
    unsearched = (cut(layer.weight, layer.core) == 0) | (count < least)
    return total if layer.backend.can_skip(unsearched) else xp.where(unsearched, math.nan, total)
