"""One plane of a tile, on its way through a detector's filters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..backend import Backend
from ..core.arrays import Array, beside, cut, dense, namespace
from ..core.tables import FilterBank
from ..core.window import Shape, Window
from ..ops.correlation import correlate
from ..ops.windows import box_sums
from .protocol import Tile


@dataclass(frozen=True)
class Layer:
    values: Array  # zero where not valid
    weight: Array  # one where valid, else zero
    core: Window  # as indices into the arrays
    backend: Backend
    is_full: bool = False  # whether every pixel is known to be valid, which spares some work

    @classmethod
    def of(cls, tile: Tile, values: Array) -> Layer:
        weight = namespace(values).astype(tile.valid, values.dtype)
        return cls(
            values, weight, tile.local_core, tile.backend, tile.backend.can_skip(~tile.valid)
        )

    def around_core(self, halo: Shape) -> Window:
        """The core with as much of `halo` as the arrays hold."""
        return self.core.grown(halo).clipped(Window.whole(self.values.shape))

    def trimmed(self, halo: Shape) -> Layer:
        window = self.around_core(halo)
        values, weight = (dense(cut(plane, window)) for plane in (self.values, self.weight))
        return replace(self, values=values, weight=weight, core=self.core.within(window))

    def without(self, unwanted: Array) -> Layer:
        weight = namespace(unwanted).astype(~unwanted, self.weight.dtype)
        weight *= self.weight
        return replace(self, values=self.values * weight, weight=weight, is_full=False)

    def filtered(self, stencil: FilterBank) -> Layer:
        whole = Window.whole(self.values.shape)
        values = self.backend.run(correlate, self.values, stencil, whole, self.weight)[0, ...]
        return replace(self, values=values)

    def counts(self, box: Shape, region: Window | None = None) -> Array:
        """How many valid pixels lie in the box around each pixel, or each of those in `region`."""
        region = region or Window.whole(self.weight.shape)
        if not self.is_full:
            return cut(self.sums(self.weight, box), region)
        rows, cols = self.weight.shape
        down = _run_lengths(rows, box[0])[region.top : region.bottom, None]
        across = _run_lengths(cols, box[1])[region.left : region.right]
        return beside(self.weight, down) * beside(self.weight, across)

    def sums(self, plane: Array, box: Shape) -> Array:
        return box_sums(self.backend, plane, box)


@lru_cache(maxsize=64)
def _run_lengths(length: int, run: int) -> np.ndarray:
    """How much of the run centred on each place of a line lies inside the line."""
    places = np.arange(length, dtype=np.float32)
    return np.asarray(np.minimum(places, run // 2) + np.minimum(places[::-1], run // 2) + 1)
