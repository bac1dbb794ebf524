"""The `texture` method: how far a patch's wavelet spectrum is from any found elsewhere."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, beside, cut, full, to_host
from ..ops.neighbours import nearest_distance
from ..ops.resampling import Resampling
from ..ops.spectrum import Estimator, floored
from ..ops.tv import mixed
from ..ops.tv_solver import block_means
from ..ops.windows import box_sums
from ..window import Shape, Window
from .protocol import Detector, FitPass, Scene, Tile, View
from .scale import TargetSize, brightness_view
from .texture_fit import BLOCK, CELL, ChoosePatches, Gather, Reference, places, typical_power

NATIVE_SIZE = 40  # pixels across an unusual patch

_ESTIMATOR = Estimator.of(levels=3, tol=1e-3)
_MARGIN = 48  # pixels solved around a block
_OWN_GROUND = 48  # references this near may lie on the same anomaly
_LOCAL_STEP = 16 // CELL
_BLUR = 5  # cells
_STRONGEST = 100  # times a channel's mean power; a wild pixel must not take over the solve
_LEAST_SPECTRUM = 1e-3  # of what would explain a channel's mean power


def build(scene: Scene, *, target_size: TargetSize | None = None) -> Detector:
    return Texture(brightness_view(scene, target_size, NATIVE_SIZE))


@dataclass(frozen=True)
class Texture(Detector):
    """Total variation couples distant pixels, so it solves fixed blocks, whatever the tiles."""

    grid: View
    patches: tuple[Window, ...] | None = None
    means: np.ndarray | None = None
    reference: Reference | None = None

    @property
    def view(self) -> View:
        return self.grid

    @property
    def halo(self) -> Shape:
        return BLOCK + _MARGIN, BLOCK + _MARGIN

    @property
    def bytes_per_pixel(self) -> int:
        return 64

    @property
    def threshold(self) -> float:
        return 4.0  # above the peaks of plain photographs of brick, grass and gravel

    @property
    def separation(self) -> int:
        return NATIVE_SIZE

    def next_pass(self) -> FitPass[Any] | None:
        if self.patches is None:
            return ChoosePatches(self.grid.shape, self._with_patches)
        if not self.patches or self.reference is not None:
            return None
        if self.means is None:
            reach = _ESTIMATOR.reach, _ESTIMATOR.reach
            return Gather(self.patches, reach, _mean_power, self._with_means)
        cores = (Window.whole(self.grid.shape),) if self._is_one_block else self.patches
        return Gather(cores, (_MARGIN // 2, _MARGIN // 2), self._sample, self._with_reference)

    def score(self, tile: Tile) -> Array:
        scores, core = full(tile.core.shape, math.nan, tile.pixels), tile.core
        top, left = core.top - core.top % BLOCK, core.left - core.left % BLOCK
        covered = Window(top, left, core.bottom - top, core.right - left)
        for corner in covered.split((BLOCK, BLOCK)) if self.reference else ():
            around = Window(corner.top, corner.left, BLOCK, BLOCK).grown((_MARGIN, _MARGIN))
            part = replace(tile, core=corner.clipped(core)).clipped(around)
            if not tile.backend.can_skip(cut(part.valid, part.local_core)):
                scores[part.core.within(core).slices] = self._score_in_block(part)
        return scores

    @property
    def _is_one_block(self) -> bool:
        return max(self.grid.shape) <= BLOCK

    def _with_patches(self, patches: tuple[Window, ...]) -> Texture:
        return replace(self, patches=patches)

    def _with_means(self, patches: list[np.ndarray]) -> Texture:
        return replace(self, means=floored(typical_power(patches), _ESTIMATOR.basis.matrix))

    def _with_reference(self, patches: list[tuple[Window, np.ndarray]]) -> Texture:
        assert self.means is not None
        least = _LEAST_SPECTRUM * self.means / _ESTIMATOR.basis.matrix.diagonal()
        return replace(self, reference=Reference.of(patches, least))

    def _spectrum(self, tile: Tile) -> tuple[Array, Array]:
        """The spectrum of each cell, and which have one. It is solved on blocks of 2x2."""
        assert self.means is not None
        xp, power = tile.backend.xp, _ESTIMATOR.power(tile.pixels, tile.valid, tile.backend)
        ceiling = beside(power, _STRONGEST * self.means[:, None, None])
        power = xp.where(power < ceiling, power, ceiling)
        problem = _ESTIMATOR.problem(power, tile.valid, self.means, tile.backend, 1).coarsened()
        spectrum = problem.solve(_ESTIMATOR.stopping).spectrum
        return block_means(xp.where(problem.valid, spectrum, 0.0), problem.valid)

    def _sample(self, tile: Tile) -> tuple[Window, np.ndarray]:
        spectrum, valid = self._spectrum(tile)
        spectrum = tile.backend.xp.where(valid, spectrum, math.nan)
        return _cells(tile.core), to_host(cut(spectrum, _cells(tile.local_core)))

    def _score_in_block(self, tile: Tile) -> Array:
        backend, xp = tile.backend, tile.backend.xp
        distances, searched = self._distances(tile)
        count = box_sums(backend, xp.astype(searched, xp.float32), (_BLUR, _BLUR))
        blurred = box_sums(backend, xp.where(searched, distances, 0.0), (_BLUR, _BLUR))
        blurred /= xp.maximum(count, 1.0)
        enlarging = Resampling(count.shape, (count.shape[0] * CELL, count.shape[1] * CELL))
        needed = enlarging.needs(tile.local_core)
        scores, known = enlarging.apply(
            backend, cut(blurred, needed), cut(count, needed) > 0, tile.local_core
        )
        return xp.where(known & cut(tile.valid, tile.local_core), scores, math.nan)

    def _distances(self, tile: Tile) -> tuple[Array, Array]:
        assert self.reference is not None
        xp, reference, cells = tile.backend.xp, self.reference, _cells(tile.window)
        spectrum, valid = self._spectrum(tile)
        logs = xp.log(spectrum + beside(spectrum, reference.offsets[:, None, None]))
        logs -= beside(logs, reference.centre[:, None, None])
        features = mixed(beside(logs, reference.whitening), logs)
        points = xp.concat([beside(logs, places(cells)), features])
        samples = beside(logs, reference.samples)
        if not self._is_one_block:
            # The sample can miss a texture that is rare in the scene, but common around here.
            lattice = (..., slice(None, None, _LOCAL_STEP), slice(None, None, _LOCAL_STEP))
            local = xp.reshape(points[lattice], (points.shape[0], -1)).T
            samples = xp.concat([samples, local[xp.reshape(valid[lattice], (-1,))]])
        points = xp.reshape(points, (points.shape[0], -1))
        distances = tile.backend.run(nearest_distance, points, samples, _OWN_GROUND / CELL)
        distances = xp.reshape(distances, cells.shape)
        return distances, valid & xp.isfinite(distances)


def _cells(window: Window) -> Window:
    """The cells that cover a window whose corner is a cell's."""
    return Window(*(-(-pixels // CELL) for pixels in window))


def _mean_power(tile: Tile) -> np.ndarray:
    xp, power = tile.backend.xp, _ESTIMATOR.power(tile.pixels, tile.valid, tile.backend)
    count = xp.sum(xp.astype(cut(tile.valid, tile.local_core), xp.float32))
    return to_host(xp.sum(cut(power, tile.local_core) / count, axis=(1, 2)))
