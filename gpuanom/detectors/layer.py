"""One plane of a tile, on its way through a detector's filters."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..arrays import Array, cut, dense, namespace
from ..backend import Backend
from ..ops.correlation import correlate
from ..ops.windows import box_sums
from ..tables import FilterBank
from ..window import Shape, Window
from .protocol import Tile


@dataclass(frozen=True)
class Layer:
    values: Array  # zero where not valid
    weight: Array  # one where valid, else zero
    core: Window  # as indices into the arrays
    backend: Backend

    @classmethod
    def of(cls, tile: Tile, values: Array) -> Layer:
        weight = namespace(values).astype(tile.valid, values.dtype)
        return cls(values, weight, tile.local_core, tile.backend)

    def around_core(self, halo: Shape) -> Window:
        """The core with as much of `halo` as the arrays hold."""
        return self.core.grown(halo).clipped(Window.whole(self.values.shape))

    def trimmed(self, halo: Shape) -> Layer:
        window = self.around_core(halo)
        values, weight = (dense(cut(plane, window)) for plane in (self.values, self.weight))
        return Layer(values, weight, self.core.within(window), self.backend)

    def without(self, unwanted: Array) -> Layer:
        weight = namespace(unwanted).astype(~unwanted, self.weight.dtype)
        weight *= self.weight
        return replace(self, values=self.values * weight, weight=weight)

    def filtered(self, stencil: FilterBank) -> Layer:
        whole = Window.whole(self.values.shape)
        values = self.backend.run(correlate, self.values, stencil, whole, self.weight)[0, ...]
        return replace(self, values=values)

    def sums(self, plane: Array, box: Shape) -> Array:
        return box_sums(self.backend, plane, box)
