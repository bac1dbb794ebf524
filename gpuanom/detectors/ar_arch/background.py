"""The AR-ARCH model of a scene's wavelet layers, and the passes that fit it.

The passes find the range of the pixels, then the calm areas, then each layer's AR filter, and then
its ARCH weights. Wild pixels and calm areas are scored, but not fitted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...backend import Backend
from ...core.arrays import Array, cut, only, to_host
from ...core.cleaning import Scaling
from ...core.stencil import SQUARE, Order, Stencil
from ...core.window import Shape, Window
from ...ops.ar_fit import ar_sums, solve_ar
from ...ops.arch_fit import ArchEstimator, ArchModel, arch_estimator
from ...ops.cleaning import bridged, standardised, without_flats
from ...ops.outliers import UsualRange
from ...ops.sampling import LEAST_SAMPLE, lattice_sample, sample_stride
from ...ops.stencils import stencil_sums, whitened
from ...ops.wavelet_layers import WaveletLayers
from ..protocol import Detector, FitPass, Tile
from . import calm
from .calm import Calm

_FLAT = 21  # the side of a square of equal pixels that is too large to be a shadow
_WILD = 8  # pixels are clipped to this many times the 1-99% range from the median
_MAX_HIGHLIGHT = 4  # in the same unit; pixels further out than a target's highlight are not fitted

_MIN_LEVEL_STRIDE = 5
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
    """Each pass fills in more of the fields that have defaults."""

    shape: Shape
    layers: WaveletLayers
    ar_order: Order
    arch_order: Order
    ar_method: str
    arch_method: str
    sampling: Sampling
    scaling: Scaling | None = None
    usual: UsualRange | None = None  # None if no pixel is wild
    knows_calm: bool = False
    calm: Calm | None = None
    filters: tuple[Stencil | None, ...] | None = None  # None in a layer that cannot be fitted
    variances: tuple[ArchEstimator | ArchModel | None, ...] = ()

    @property
    def margin(self) -> Shape:
        """What a plane loses on every side on its way to being whitened."""
        return _total(self._layer_margin, self.ar_order.reach, self.arch_order.reach)

    @property
    def halo(self) -> Shape:
        return _total(self.margin, self.cleaning_halo)

    @property
    def cleaning_halo(self) -> Shape:
        """How far from a pixel the data can lie that shows it to be flat or calm."""
        reach = _FLAT + (calm.REACH if self.calm else 0)
        return reach, reach

    @property
    def is_usable(self) -> bool:
        return any(isinstance(variance, ArchModel) for variance in self.variances)

    def plane(self, tile: Tile, window: Window) -> Array:
        """What `whitened` needs, to give the layers over a window of the image."""
        adjust = self.calm.amplified if self.calm else None
        return self._normalised(tile, window.grown(self.margin), adjust)

    def flat(self, tile: Tile) -> Array:
        """Which pixels of the core lie in flat areas, if they are valid."""
        return tile.backend.xp.isnan(cut(_usable(tile), tile.local_core))

    @property
    def obstacle(self) -> str | None:
        """Why no layer could be fitted, if none could."""
        if self.filters is None or self.is_usable:
            return None
        if not self.knows_calm:  # the passes ended with the range of the pixels
            return "the scene is flat"
        return "too little of the scene is valid and varying to fit a model of its background"

    def whitened(self, plane: Array, backend: Backend, gap: float) -> Iterator[tuple[int, Array]]:
        """The index of each layer that could be fitted, and its residual over its deviation."""
        for index, (layer, stencil, model) in enumerate(self._fitted_layers(plane, backend)):
            if stencil and isinstance(model, ArchModel):
                yield index, backend.run(whitened, layer, stencil, model.stencil, model.floor, gap)

    def next_pass(self, then: Callable[[Background], Detector]) -> FitPass[Any] | None:
        if self.scaling is None:
            return _Pass(self, (0, 0), Background._sample, _joined, Background._ranged, then)
        if self.filters is None and not self.knows_calm:
            margin = calm.REACH // 2, calm.REACH // 2
            return _Pass(self, margin, Background._levels, _joined, Background._levelled, then)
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

    def _normalised(
        self, tile: Tile, window: Window, adjust: Callable[[Array, Backend], Array] | None
    ) -> Array:
        scaling = self.scaling or Scaling(0, 1)
        if adjust is None:
            return standardised(_usable(tile), window.within(tile.window), scaling, tile.backend)
        wider = window.grown((calm.REACH, calm.REACH))
        return cut(adjust(self._normalised(tile, wider, None), tile.backend), window.within(wider))

    def _to_fit(self, tile: Tile, window: Window) -> Array:
        """A window of the image without its wild pixels and its calm areas."""
        if self.usual is not None:
            valid = tile.valid & ~self.usual.excludes(tile.pixels, _MAX_HIGHLIGHT)
            tile = replace(tile, pixels=only(tile.pixels, valid), valid=valid)
        return self._normalised(tile, window, self.calm.left_out if self.calm else None)

    def _fitted_layers(
        self, plane: Array, backend: Backend
    ) -> Iterator[tuple[Array, Stencil | None, ArchEstimator | ArchModel | None]]:
        return zip(self.layers.of(plane, backend), self.filters or (), self.variances, strict=True)

    def _sample(self, tile: Tile, window: Window) -> _Parts:
        plane = cut(_usable(tile), window.within(tile.window))
        xp = tile.backend.xp
        present = cut(tile.pixels, tile.local_core)
        if not tile.backend.can_skip(~tile.valid):
            present = present[cut(tile.valid, tile.local_core)]
        extremes = to_host(xp.stack([xp.min(present), xp.max(present)]))
        return [lattice_sample(plane, window, self.sampling.pixels), extremes]

    def _ranged(self, parts: _Parts | None) -> Background:
        """`parts` has each tile's sample, followed by its least and its greatest pixel."""
        parts = parts or [np.empty(0)] * 2
        sample = np.concatenate(parts[::2], dtype=np.float64)
        if denser := self.sampling.denser(len(sample)):
            return replace(self, sampling=denser)
        if not (len(sample) and np.ptp(sample)):
            return replace(self, scaling=Scaling(0, 1))._filtered(None)
        usual = UsualRange.of(sample)
        scaling = Scaling(usual.median, usual.spread or float(np.ptp(sample)), _WILD, clips=True)
        extremes = np.concatenate(parts[1::2], dtype=np.float64)
        has_wild_pixels = usual.excludes(extremes, _MAX_HIGHLIGHT).any()
        return replace(self, scaling=scaling, usual=usual if has_wild_pixels else None)

    def _levels(self, tile: Tile, window: Window) -> _Parts:
        levels = calm.texture_level(self._to_fit(tile, window), tile.backend)
        stride = max(self.sampling.pixels, _MIN_LEVEL_STRIDE)
        return [lattice_sample(cut(levels, tile.core.within(window)), tile.core, stride)]

    def _levelled(self, parts: _Parts | None) -> Background:
        levels = np.concatenate(parts or [np.empty(0)])
        return replace(self, knows_calm=True, calm=Calm.among(levels))

    def _ar_sums(self, tile: Tile, window: Window) -> _Parts:
        layers = self.layers.of(self._to_fit(tile, window), tile.backend)
        return [ar_sums(tile.backend, layer, self.ar_order, self.ar_method) for layer in layers]

    def _filtered(self, parts: _Parts | None) -> Background:
        fits = [solve_ar(sums, self.ar_order, self.ar_method) for sums in parts or []]
        fits += [None] * (len(self.layers) - len(fits))
        filters = tuple(fit and fit[0].residual(gain=fit[1] ** -0.5) for fit in fits)
        estimator = arch_estimator(self.arch_method, self.arch_order)
        return replace(self, filters=filters, variances=tuple(fit and estimator for fit in fits))

    def _arch_sums(self, tile: Tile, window: Window) -> _Parts:
        backend, plane = tile.backend, self._to_fit(tile, window)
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
        return _total(self.margin, self.background.cleaning_halo)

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
