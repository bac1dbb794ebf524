"""Statistics that vary slowly, kept for a few of a layer's pixels."""

from __future__ import annotations

from ...core.arrays import Array, clip, device, namespace
from ...core.window import Window
from ..layer import Layer


class Lattice:
    """Every few rows and columns of a layer, counted in the image so that tiling moves none."""

    def __init__(self, layer: Layer, core: Window, spacing: int) -> None:
        """`core` is where the layer's core lies in the image."""
        self._layer = layer
        self._spacing = spacing
        self.top = (spacing // 2 - core.top + layer.core.top) % spacing
        self.left = (spacing // 2 - core.left + layer.core.left) % spacing

    @property
    def has_points(self) -> bool:
        rows, cols = self._layer.values.shape
        return bool(self.top < rows and self.left < cols)

    def rows(self, plane: Array, step: int) -> Array:
        """Every `step`th row of a plane, those of the points among them."""
        return plane[self.top % step :: step, :]

    def sums(self, rows: Array, side: int, step: int = 1) -> Array:
        """The sum over the square around each point, from every `step`th row of a plane."""
        columns = self._layer.sums(rows, (side // step | 1, 1))
        columns = columns[self.top // step :: self._spacing // step, :]
        return self._layer.sums(columns, (1, side))[:, self.left :: self._spacing]

    def spread(self, points: Array, window: Window) -> Array:
        """Give each pixel in a window of the layer the value of the nearest point."""
        xp = namespace(points)
        for axis, first in [(1, self.left), (0, self.top)]:
            pixels = xp.arange(*window.ranges[axis], device=device(points))
            nearest = (pixels - first + self._spacing // 2) // self._spacing
            points = xp.take(points, clip(nearest, 0, points.shape[axis] - 1), axis=axis)
        return points
