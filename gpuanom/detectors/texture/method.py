"""The `texture` method: how far a patch's wavelet spectrum is from any found elsewhere."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Array, cut, full, only, to_host
from ...core.tables import Tables
from ...core.window import Shape, Window
from ...ops.local_power import totals
from ...ops.neighbours import nearest_distance
from ...ops.outliers import UsualRange
from ...ops.resampling import Resampling
from ...ops.sampling import valid_sample
from ...ops.spectrum import Estimator, floored
from ...ops.tv_solver import Problem, block_means
from ...ops.tv_tables import Objective
from ...ops.windows import box_sums
from ..account import Description
from ..protocol import Detector, FitPass, Scene, Tile, View
from ..scale import TargetSize, brightness_view
from ..validity import flats
from .cropping import Cropped, FindExtent
from .fit import BLOCK, CELL, ChoosePatches, Gather, Reference, typical_power

NATIVE_SIZE = 40  # pixels across an unusual patch

_ESTIMATOR = Estimator.of(levels=3)
_UNSMOOTHED = replace(_ESTIMATOR, window=1)
_ITERATIONS = 60  # on each level of the solver; running on to the optimum finds no more
_MARGIN = 48  # pixels solved around a block
_RIM = _ESTIMATOR.basis.support // 2
_OWN_GROUND = 48  # references this near may lie on the same anomaly
_LOCAL_STEP = 16 // CELL
_BLUR, _NEAR_EDGE = 5, 15  # cells
_SAMPLE_STRIDE = 3  # between the pixels that give the usual range
_LEAST_COVER = 0.8  # of a filter, by data
_STRONGEST = 100  # times a channel's mean power; a wild pixel must not take over the solve
_LEAST_SPECTRUM = 1e-3  # of what would explain a channel's mean power


def build(scene: Scene, *, target_size: TargetSize | None = None) -> Detector:
    return Texture(
        replace(
            brightness_view(scene, target_size, NATIVE_SIZE),
            seeks_smooth=True,
            fill_margin=flats.REACH,
        )
    )


@dataclass(frozen=True)
class _Weights:
    """What follows from the channels' mean powers."""

    gain: float  # for the pixels, so that their squares keep within float32
    objective: Objective
    ceiling: Tables
    least: np.ndarray

    @classmethod
    def of(cls, patches: list[np.ndarray]) -> _Weights:
        matrix = _ESTIMATOR.basis.matrix
        means = floored(typical_power(patches), matrix)
        gain, means = float(means.max()) ** -0.5, means / means.max()
        # A cell has CELL^2 times a pixel's loss, and CELL times its edge.
        objective = _ESTIMATOR.objective(means, penalty=1 / CELL)
        ceiling = Tables(_STRONGEST * means[:, None, None])
        return cls(gain, objective, ceiling, _LEAST_SPECTRUM * means / matrix.diagonal())


@dataclass(frozen=True)
class Texture(Detector):
    """Total variation couples distant pixels, so it solves fixed blocks, whatever the tiles."""

    grid: View
    is_placed: bool = False
    patches: tuple[Window, ...] | None = None
    usual: UsualRange | None = None
    weights: _Weights | None = None
    reference: Reference | None = None

    @property
    def view(self) -> View:
        return self.grid

    @property
    def halo(self) -> Shape:
        return _MARGIN, _MARGIN

    @property
    def block(self) -> int:
        return BLOCK

    @property
    def bytes_per_pixel(self) -> int:
        return 220

    @property
    def threshold(self) -> float:
        return 4.0  # above the peaks of plain photographs of brick, grass and gravel

    @property
    def separation(self) -> int:
        return NATIVE_SIZE

    def describe(self) -> Description:
        return Description(NATIVE_SIZE, obstacle=self._obstacle)

    def next_pass(self) -> FitPass[Any] | None:
        if not self.is_placed:
            return FindExtent(self._placed)
        if self.patches is None:
            return ChoosePatches(self.grid.shape, self._with_patches)
        if not self.patches or self.reference is not None:
            return None
        cores = (Window.whole(self.grid.shape),) if self._is_one_block else self.patches
        if self.usual is None:
            return Gather(cores, (0, 0), _pixel_sample, self._with_range)
        if self.weights is None:
            reach = _UNSMOOTHED.reach, _UNSMOOTHED.reach
            return Gather(self.patches, reach, self._mean_power, self._with_weights)
        return Gather(cores, (_MARGIN // 2, _MARGIN // 2), self._sample, self._with_reference)

    def score(self, tile: Tile) -> Array:
        scores, core = full(tile.core.shape, math.nan, tile.pixels), tile.core
        for block in core.aligned(BLOCK).split((BLOCK, BLOCK)) if self.reference else ():
            part = replace(tile, core=block.clipped(core)).clipped(block.grown(self.halo))
            if not tile.backend.can_skip(cut(part.valid, part.local_core)):
                scores[part.core.within(core).slices] = self._score_in_block(part)
        return scores

    @property
    def _is_one_block(self) -> bool:
        return max(self.grid.shape) <= BLOCK

    @property
    def _obstacle(self) -> str | None:
        if self.patches == ():
            return "the valid data is too narrow or too sparse to have a texture"
        if math.hypot(*self.grid.shape) <= _OWN_GROUND:
            return "the valid data is hardly larger than a target, so there is nothing to compare"
        return None

    def _placed(self, extent: Window | None) -> Detector:
        """Data that fits in a block gets its own. More keeps the image's, as tiles do."""
        placed = replace(self, is_placed=True)
        if extent is None or extent.shape == self.grid.shape or max(extent.shape) > BLOCK:
            return placed
        return Cropped(
            replace(placed, grid=replace(self.grid, shape=extent.shape)), self.grid, extent
        )

    def _with_patches(self, patches: tuple[Window, ...]) -> Texture:
        return replace(self, patches=patches)

    def _with_range(self, samples: list[np.ndarray]) -> Texture:
        return replace(self, usual=UsualRange.of(np.concatenate(samples)))

    def _with_weights(self, patches: list[np.ndarray]) -> Texture:
        return replace(self, weights=_Weights.of(patches))

    def _with_reference(self, patches: list[tuple[Window, np.ndarray]]) -> Texture:
        assert self.weights is not None
        if all(np.isnan(spectrum).all() for _, spectrum in patches):  # all data is on the rim
            return replace(self, patches=())
        return replace(self, reference=Reference.of(patches, self.weights.least))

    def _spectrum(self, tile: Tile) -> tuple[Array, Array]:
        """The spectrum of each cell, and which have one. The others are NaN."""
        assert self.weights is not None
        xp, weights, valid = tile.backend.xp, self.weights, _without_rim(tile)
        power = _ESTIMATOR.power(tile.pixels * weights.gain, tile.valid, tile.backend)
        power *= xp.astype(valid, power.dtype)
        power, valid = block_means(power, valid, CELL)
        ceiling = weights.ceiling.table(power, np.asarray)
        power = xp.where(power < ceiling, power, ceiling)  # NaN too, which is overflow
        problem = Problem.of(power, valid, weights.objective, tile.backend, 1)
        return problem.relaxed(_ITERATIONS), valid

    def _tamed(self, tile: Tile) -> Tile:
        """The tile with its wild pixels missing, so that they do not become the norm."""
        assert self.usual is not None
        valid = tile.valid & ~self.usual.excludes(tile.pixels)
        return replace(tile, pixels=only(tile.pixels, valid), valid=valid)

    def _mean_power(self, tile: Tile) -> np.ndarray:
        xp = tile.backend.xp
        tile = self._tamed(tile)
        peak = float(xp.max(xp.abs(tile.pixels))) or 1.0
        power = _UNSMOOTHED.power(tile.pixels / peak, tile.valid, tile.backend)
        count = max(int(xp.count_nonzero(cut(tile.valid, tile.local_core))), 1)
        return np.asarray(totals(cut(power, tile.local_core)) * (peak**2 / count))

    def _sample(self, tile: Tile) -> tuple[Window, np.ndarray]:
        spectrum, _ = self._spectrum(self._tamed(tile))
        return _cells(tile.core), to_host(cut(spectrum, _cells(tile.local_core)))

    def _score_in_block(self, tile: Tile) -> Array:
        backend, xp, cells = tile.backend, tile.backend.xp, _cells(tile.window)
        enlarging = Resampling(cells.shape, (cells.rows * CELL, cells.cols * CELL))
        needed = enlarging.needs(tile.local_core)
        near = needed.grown((_NEAR_EDGE // 2,) * 2).clipped(Window.whole(cells.shape))
        distances, searched = self._distances(tile, near)
        weight = xp.astype(searched, xp.float32)
        blurred = box_sums(backend, xp.where(searched, distances, 0.0), (_BLUR, _BLUR))
        # An island against an edge pays for less of its outline, so noise makes more of them there.
        cover = box_sums(backend, weight, (_NEAR_EDGE, _NEAR_EDGE))
        blurred *= cover**1.5 / (_NEAR_EDGE**3 * _BLUR**2)
        reached, needed = box_sums(backend, weight, (_BLUR, _BLUR)) > 0, needed.within(near)
        scores, known = enlarging.apply(
            backend, cut(blurred, needed), cut(reached, needed), tile.local_core
        )
        return xp.where(known & cut(tile.valid, tile.local_core), scores, math.nan)

    def _distances(self, tile: Tile, wanted: Window) -> tuple[Array, Array]:
        """For a window of the tile's cells, and which of those have one."""
        assert self.reference is not None
        xp, (spectrum, valid) = tile.backend.xp, self._spectrum(tile)
        points = self.reference.points(spectrum, _cells(tile.window))
        samples = self.reference.samples.table(points, np.asarray)
        if not self._is_one_block:
            # The sample can miss a texture that is rare in the scene, but common around here.
            lattice = (..., slice(None, None, _LOCAL_STEP), slice(None, None, _LOCAL_STEP))
            # A reference with no place never counts. Picking the others out would stall a GPU.
            local = xp.where(valid[lattice], points[lattice], math.nan)
            samples = xp.concat([xp.reshape(local, (points.shape[0], -1)).T, samples])
        points = xp.reshape(cut(points, wanted), (points.shape[0], -1))
        distances = tile.backend.run(nearest_distance, points, samples, _OWN_GROUND / CELL)
        distances = xp.reshape(distances, wanted.shape)
        return distances, cut(valid, wanted) & xp.isfinite(distances)


def _cells(window: Window) -> Window:
    """The cells that cover a window whose corner is a cell's."""
    return Window(*(-(-pixels // CELL) for pixels in window))


def _without_rim(tile: Tile) -> Array:
    """Filters that reach past an edge see its reflection, which is a texture of its own."""
    box = [2 * min(_RIM, max(side // 4, 2)) + 1 for side in tile.valid.shape]
    weight = tile.backend.xp.astype(tile.valid, tile.pixels.dtype)
    cover = box_sums(tile.backend, weight, (box[0], box[1]))
    return tile.valid & (cover > _LEAST_COVER * math.prod(box))


def _pixel_sample(tile: Tile) -> np.ndarray:
    return valid_sample(tile.pixels, tile.valid, tile.window, _SAMPLE_STRIDE)
