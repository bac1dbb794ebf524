"""The `sonar` method: a matched subspace for highlight and shadow, at a locally judged scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd, sub
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, cut, full, namespace
from ...core.tables import FilterBank
from ...core.window import Shape, Window
from ...errors import InputError
from ...ops.correlation import correlate
from ...ops.ring import Ring, ring_energy
from ..account import Description, Unsearched
from ..layer import Layer
from ..protocol import Detector, FitPass, Scene, Tile, View
from ..scale import TargetSize, brightness_view
from ..validity import black
from . import crowding, gain, shapes, waterfall
from .level import Calibration, calibrate
from .sample import Sample, SamplePass

NATIVE_SIZE = 20  # pixels across track of an object and its shadow

_OFFSET = 0.07  # of the local mean; it keeps the root from stretching the darkest values

_SIGMA_PER_MEAN_DEVIATION = 1.2533
_SCALE_FLOOR = 0.02
_LEAST_RING_COVER = 0.15


@dataclass(frozen=True)
class _Recipe:
    gain_boxes: tuple[Shape, ...]
    ring: Ring
    signed: bool


class _Searched(NamedTuple):
    """The amplitudes of the pixels that are searched, and any step in their gain."""

    layer: Layer
    step: gain.Step | None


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
    # The halo for black areas serves for fill as well.
    view = replace(view, is_negative=white_shadows, fill_margin=0)
    return Sonar(scene, view, looks, waterfall, decibels, white_shadows)


@dataclass(frozen=True)
class Sonar(Detector):
    scene: Scene
    grid: View
    looks: shapes.Looks
    is_waterfall: bool
    decibels: bool
    white_shadows: bool
    needs_full_scan: bool = False  # the first sample met too little signal
    calibration: Calibration | None = None
    nadir_stripe: Window | None = None  # where a supposed mosaic shows a waterfall's water column
    seabed: waterfall.Seabed | None = None

    @property
    def view(self) -> View:
        return self.grid

    @property
    def halo(self) -> Shape:
        reach = max(max(black.RUN_REACH, gain.LEVEL_REACH) + black.MARGIN_REACH, gain.STEP_REACH)
        return self._gain_halo[0] + reach, self._gain_halo[1] + reach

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
        remarks = self.calibration.remarks if self.calibration else ()
        if self.nadir_stripe:
            remarks += ("a dark stripe down the middle looks like a water column: try --waterfall",)
        return Description(NATIVE_SIZE, remarks=remarks, obstacle=self._obstacle)

    def next_pass(self) -> FitPass[Any] | None:
        if self.calibration is None:
            in_lines = not self.scene.is_tiled
            return SamplePass(self.scene.shape, self.needs_full_scan, in_lines, self._calibrated)
        if self.is_waterfall and self.seabed is None and not self._obstacle:
            return waterfall.SeabedPass(self.grid.shape, self.amplitude, self._tracked)
        return None

    def score(self, tile: Tile) -> Array:
        recipe, scores = self._recipe, full(tile.core.shape, math.nan, tile.pixels)
        for side, part, seabed in self._searched(tile):
            looks = self.looks.any_heading if side is None else [self.looks.sides[side]]
            found = _energy(self._residual(seabed), looks, recipe) * self._weight
            found = crowding.lifted(found, seabed.layer, part.core, seabed.step)
            scores[part.core.within(tile.core).slices] = found
        return scores

    def residuals(self, tile: Tile) -> Iterator[tuple[int | None, Tile, Layer]]:
        """What the chips are matched with: for each side of a waterfall, or once for a mosaic."""
        for side, part, seabed in self._searched(tile):
            yield side, part, self._residual(seabed)

    def _searched(self, tile: Tile) -> Iterator[tuple[int | None, Tile, _Searched]]:
        if self._obstacle:
            return
        if self.seabed is None:
            yield None, tile, self._without_black(tile, Layer.of(tile, self.amplitude(tile)))
            return
        for side, bounds in enumerate(waterfall.sides(self.grid.shape)):
            if tile.core.clipped(bounds).size:
                half = tile.clipped(bounds)
                layer = Layer.of(half, self.amplitude(half))
                yield side, half, self._without_black(half, self.seabed.only(side, half, layer))

    def amplitude(self, tile: Tile) -> Array:
        """The strength of the echo over the scene's level, and zero where a pixel is not valid."""
        assert self.calibration is not None
        return self.calibration.amplitude(tile.pixels, tile.valid)

    @property
    def _recipe(self) -> _Recipe:
        return _WATERFALL if self.is_waterfall else _MOSAIC

    @property
    def _weight(self) -> float:
        """Measured on empty seabed, so that one threshold suits every recipe and size of basis."""
        return float((3 / len(self.looks.sides[0])) ** (1 / 3)) if self.is_waterfall else 0.5

    @property
    def _obstacle(self) -> str | None:
        if self.calibration is not None and not self.calibration.level:
            return "it has no positive values"
        if self.is_waterfall and waterfall.is_too_narrow(self.grid.shape):
            return "it is too narrow to be a waterfall"
        return None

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

    def _calibrated(self, sample: Sample | None) -> Sonar:
        if sample is None:
            return replace(self, needs_full_scan=True)
        found = calibrate(sample.cells, decibels=self.decibels, white_shadows=self.white_shadows)
        if self.is_waterfall or sample.rows is None or not found.level:
            return replace(self, calibration=found)
        with np.errstate(all="ignore"):
            rows = found.amplitude(sample.rows, ~np.isnan(sample.rows))
        stripe = waterfall.nadir_stripe(rows, np.isnan(sample.rows), self.grid.shape)
        return replace(self, calibration=found, nadir_stripe=stripe)

    def _tracked(self, seabed: waterfall.Seabed) -> Sonar:
        return replace(self, seabed=seabed)

    def _without_black(self, tile: Tile, layer: Layer) -> _Searched:
        """Each step needs less halo than the last, so the layer shrinks as it goes."""
        if self.calibration is not None and self.calibration.white:
            # In a negative, a border can still be black as it is drawn.
            as_drawn = Calibration(level=self.calibration.level).amplitude(tile.pixels, tile.valid)
            drawn = replace(layer, values=as_drawn * layer.weight)
            border = black.black_areas(drawn)
        else:
            border = None
        local = gain.local_gain(layer, tile.core)
        for areas in (black.black_areas(layer, local.level), border):
            if areas is not None:
                self._note_black(tile, areas)
                layer = layer.without(areas)
        step = local.step and local.step.cut(layer.around_core(self._gain_halo))
        return _Searched(layer.trimmed(self._gain_halo), step)

    def _residual(self, searched: _Searched) -> Layer:
        first_box, *other_boxes = self._recipe.gain_boxes
        layer = gain.over_local_mean(searched.layer, first_box, searched.step)
        for box in other_boxes:
            layer = gain.over_local_mean(layer, box)
        return _evened(layer.trimmed(self._residual_halo)).filtered(shapes.AR_STENCIL)

    def _note_black(self, tile: Tile, areas: Array) -> None:
        if self.nadir_stripe and tile.core.clipped(self.nadir_stripe).size:
            middle = replace(tile, core=tile.core.clipped(self.nadir_stripe))
            middle.note_unsearched(Unsearched.WATER_COLUMN, cut(areas, middle.local_core))
        tile.note_unsearched(Unsearched.BLACK, cut(areas, tile.local_core))


def _evened(layer: Layer) -> Layer:
    """``2 (sqrt(ratio) - 1)``, which gives speckle much the same spread in light and shade."""
    root = namespace(layer.values).sqrt(layer.values + _OFFSET)
    root *= 2 / math.sqrt(1 + _OFFSET)
    root -= 2
    if not layer.is_full:
        root *= layer.weight
    return replace(layer, values=root)


def _energy(layer: Layer, looks: list[FilterBank], recipe: _Recipe) -> Array:
    """The energy summed over the looks, each response judged against its own ring.

    A compact object answers to several looks and a line to few, so the sum beats the greatest.
    """
    xp, run, ring = namespace(layer.values), layer.backend.run, recipe.ring
    (outer_rows, outer_cols), (inner_rows, inner_cols) = ring
    around = layer.around_core((outer_rows // 2, outer_cols // 2))
    count = sub(*(layer.counts(box, layer.core) for box in ring))
    per_pixel, core = _SIGMA_PER_MEAN_DEVIATION / count, layer.core.within(around)

    def energy(bank: FilterBank) -> Array:
        responses = run(correlate, layer.values, bank, around, layer.weight)
        return run(ring_energy, responses, per_pixel, core, ring, _SCALE_FLOOR, recipe.signed)

    total = reduce(iadd, map(energy, looks))
    least = _LEAST_RING_COVER * (outer_rows * outer_cols - inner_rows * inner_cols)
    unsearched = (cut(layer.weight, layer.core) == 0) | (count < least)
    return total if layer.backend.can_skip(unsearched) else xp.where(unsearched, math.nan, total)
