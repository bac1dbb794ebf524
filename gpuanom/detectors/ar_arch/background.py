"""The AR-ARCH model of a scene's wavelet layers, and the passes that fit it.

The passes find the range of the pixels, then each layer's AR filter, then its ARCH weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...arrays import Array, cut
from ...backend import Backend
from ...cleaning import Scaling
from ...ops.ar_fit import ar_sums, solve_ar
from ...ops.arch_fit import ArchEstimator, ArchModel, arch_estimator
from ...ops.cleaning import bridged, standardised, without_flats
from ...ops.sampling import LEAST_SAMPLE, lattice_sample, sample_stride
from ...ops.stencils import stencil_sums, whitened
from ...ops.wavelet_layers import WaveletLayers
from ...stencil import SQUARE, Order, Stencil
from ...window import Shape, Window
from ..protocol import Detector, FitPass, Tile

_FLAT = 21  # the side of a square of equal pixels that is too large to be a shadow
_CLEANING_HALO = _FLAT, _FLAT
_WILD = 8  # pixels are clipped to this many times the 1-99% range from the median

_BLOCK = 512
_FITTED_PIXELS = 1 << 25  # a few dozen parameters gain nothing from more
_LEAST_FITTED_PIXELS = 1 << 20

_Parts: TypeAlias = list[np.ndarray]


class Sampling(NamedTuple):
    blocks: int  # a large scene is fitted to one block in this many
    pixels: int  # the spacing of the pixels that give the range

    @classmethod
    def of(cls, shape: Shape) -> Sampling:
        return cls(math.ceil(math.prod(shape) / _FITTED_PIXELS), sample_stride(math.prod(shape)))

    def denser(self, found: int) -> Sampling | None:
        """What to try next, if the sample met too little data."""
        if self.blocks > 1 and found * self.pixels**2 < _LEAST_FITTED_PIXELS:
            return Sampling(1, self.pixels)
        return Sampling(1, 1) if self.pixels > 1 and found < LEAST_SAMPLE else None


@dataclass(frozen=True)
class Background:
    """Each pass fills in more of the last three fields."""

    shape: Shape
    layers: WaveletLayers
    ar_order: Order
    arch_order: Order
    ar_method: str
    arch_method: str
    sampling: Sampling
    scaling: Scaling | None = None
    filters: tuple[Stencil | None, ...] | None = None  # None in a layer that cannot be fitted
    variances: tuple[ArchEstimator | ArchModel | None, ...] = ()

    @property
    def margin(self) -> Shape:
        """What a plane loses on every side on its way to being whitened."""
        return _total(self._layer_margin, self.ar_order.reach, self.arch_order.reach)

    @property
    def halo(self) -> Shape:
        return _total(self.margin, _CLEANING_HALO)

    @property
    def is_usable(self) -> bool:
        return any(isinstance(variance, ArchModel) for variance in self.variances)

    def plane(self, tile: Tile, window: Window) -> Array:
        """What `whitened` needs, to give the layers over a window of the image."""
        return self._normalised(tile, window.grown(self.margin))

    def whitened(self, plane: Array, backend: Backend, gap: float) -> Iterator[tuple[int, Array]]:
        """The index of each layer that could be fitted, and its residual over its deviation."""
        for index, (layer, stencil, model) in enumerate(self._fitted_layers(plane, backend)):
            if stencil and isinstance(model, ArchModel):
                yield index, backend.run(whitened, layer, stencil, model.stencil, model.floor, gap)

    def next_pass(self, then: Callable[[Background], Detector]) -> FitPass[Any] | None:
        if self.scaling is None:
            return _Pass(self, (0, 0), Background._sample, _joined, Background._ranged, then)
        if self.filters is None:
            margin = _total(self._layer_margin, self.ar_order.reach)
            return _Pass(self, margin, Background._ar_sums, _added, Background._filtered, then)
        for estimator in self.variances:
            if isinstance(estimator, ArchEstimator):
                margin = _total(self._layer_margin, self.ar_order.reach, estimator.margin)
                return _Pass(self, margin, Background._arch_sums, _added, Background._stepped, then)
        return None

    @property
    def _layer_margin(self) -> Shape:
        return self.layers.margin, self.layers.margin

    def _normalised(self, tile: Tile, window: Window) -> Array:
        scaling = self.scaling or Scaling(0, 1)
        return standardised(_usable(tile), window.within(tile.window), scaling, tile.backend)

    def _fitted_layers(
        self, plane: Array, backend: Backend
    ) -> Iterator[tuple[Array, Stencil | None, ArchEstimator | ArchModel | None]]:
        return zip(self.layers.of(plane, backend), self.filters or (), self.variances, strict=True)

    def _sample(self, tile: Tile, window: Window) -> _Parts:
        plane = cut(_usable(tile), window.within(tile.window))
        return [lattice_sample(plane, window, self.sampling.pixels)]

    def _ranged(self, parts: _Parts | None) -> Background:
        sample = np.concatenate(parts or [np.empty(0)], dtype=np.float64)
        if denser := self.sampling.denser(len(sample)):
            return replace(self, sampling=denser)
        if not (len(sample) and np.ptp(sample)):
            return replace(self, scaling=Scaling(0, 1))._filtered(None)
        low, median, high = np.percentile(sample, (1, 50, 99)).tolist()
        spread = high - low or float(np.ptp(sample))
        return replace(self, scaling=Scaling(median, spread, _WILD, clips=True))

    def _ar_sums(self, tile: Tile, window: Window) -> _Parts:
        layers = self.layers.of(self._normalised(tile, window), tile.backend)
        return [ar_sums(tile.backend, layer, self.ar_order, self.ar_method) for layer in layers]

    def _filtered(self, parts: _Parts | None) -> Background:
        fits = [solve_ar(sums, self.ar_order, self.ar_method) for sums in parts or []]
        fits += [None] * (len(self.layers) - len(fits))
        filters = tuple(fit and fit[0].residual(gain=fit[1] ** -0.5) for fit in fits)
        estimator = arch_estimator(self.arch_method, self.arch_order)
        return replace(self, filters=filters, variances=tuple(fit and estimator for fit in fits))

    def _arch_sums(self, tile: Tile, window: Window) -> _Parts:
        backend, plane = tile.backend, self._normalised(tile, window)
        return [
            estimator.sums(backend.run(stencil_sums, layer, stencil, SQUARE), backend)
            for layer, stencil, estimator in self._fitted_layers(plane, backend)
            if stencil and isinstance(estimator, ArchEstimator)
        ]

    def _stepped(self, parts: _Parts | None) -> Background:
        sums = iter(parts or [])
        variances = (
            each.solve(next(sums)) if isinstance(each, ArchEstimator) else each
            for each in self.variances
        )
        return replace(self, variances=tuple(variances))


@dataclass(frozen=True)
class _Pass(FitPass[_Parts]):
    background: Background
    margin: Shape
    measure: Callable[[Background, Tile, Window], _Parts]
    combine: Callable[[_Parts, _Parts], _Parts]
    conclude: Callable[[Background, _Parts | None], Background]
    then: Callable[[Background], Detector]

    @property
    def halo(self) -> Shape:
        return _total(self.margin, _CLEANING_HALO)

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        if (stride := self.background.sampling.blocks) == 1:
            return tiles
        # Drawn at random, because a regular choice could keep step with the survey's lines.
        blocks = list(Window.whole(self.background.shape).split((_BLOCK, _BLOCK)))
        chosen = np.random.default_rng(0).permutation(len(blocks))[::stride]
        return [blocks[index] for index in sorted(chosen)]

    def summarise(self, tile: Tile) -> _Parts:
        return self.measure(self.background, tile, tile.core.grown(self.margin))

    def merge(self, earlier: _Parts, later: _Parts) -> _Parts:
        return self.combine(earlier, later)

    def solve(self, summary: _Parts | None) -> Detector:
        return self.then(self.conclude(self.background, summary))


def _usable(tile: Tile) -> Array:
    """The tile, with NaN in its gaps and flat areas."""
    backend, plane = tile.backend, tile.pixels
    if not backend.can_skip(~tile.valid):  # one missing pixel would blank a patch of every layer
        plane = backend.run(bridged, plane, backend.xp.astype(tile.valid, plane.dtype))
    return without_flats(plane, _FLAT, backend)


def _joined(earlier: _Parts, later: _Parts) -> _Parts:
    earlier += later
    return earlier


def _added(earlier: _Parts, later: _Parts) -> _Parts:
    return [first + second for first, second in zip(earlier, later, strict=True)]


def _total(*margins: Shape) -> Shape:
    return sum(margin[0] for margin in margins), sum(margin[1] for margin in margins)
