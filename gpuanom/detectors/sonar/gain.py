"""Removing gain, even where it is far from the scene's level or changes in a step.

A plain local mean fails beside a step: the bright side swamps the dim side's mean, and the edge
that is left hides objects and raises false ones. There each side takes its own mean.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...core.arrays import Array, cut, namespace, only
from ...core.window import Shape, Window
from ...kernels.gain import CELL, GRAIN, NEARBY, SQUARE_CELLS
from ...ops.gain import local_levels, local_ratio
from ...ops.windows import box_sums, repeated
from ..layer import Layer

_VOTE = 21  # a pixel's side of a step is the majority's in this square, so shadows do not count
_CORNER = 11  # the majority rounds corners, so in this square around its edge each pixel decides
_SEAM = 3

LEVEL_REACH = CELL // 2 + NEARBY * CELL + SQUARE_CELLS * CELL // 2 + GRAIN
_SIDES_REACH = _VOTE // 2 + _CORNER // 2 + 2
STEP_REACH = LEVEL_REACH + _SIDES_REACH


@dataclass(frozen=True)
class Step:
    """The two sides of the steps in gain, as masks."""

    dim: Array
    bright: Array
    seam: Array  # where the sides meet, and a pixel may be a blend of both
    far: Array  # the pixels that are none of those

    def cut(self, window: Window) -> Step:
        return Step(*(cut(mask, window) for mask in (self.dim, self.bright, self.seam, self.far)))


@dataclass(frozen=True)
class LocalGain:
    level: Array  # what black is judged against, in the scene's levels; zero where not valid
    step: Step | None = None  # over the window of the layer that was asked for


def local_gain(layer: Layer, wanted: Window) -> LocalGain:
    """Find the dim and the bright seabed in a layer, and any step in the window `wanted`."""
    backend = layer.backend
    xp = namespace(layer.values)
    cells = layer.blocks(layer.whole, CELL)
    levels = backend.run(local_levels, layer.values, layer.weight, cells)
    own_level = levels[0, ...]
    midway = levels[1, ...]
    if backend.can_skip_rare("uneven gain", levels):
        return LocalGain(layer.weight)

    def for_each_pixel(of_cells: Array, window: Window) -> Array:
        return cut(repeated(of_cells, CELL), window.within(cells))

    level = layer.weight * for_each_pixel(xp.where(own_level > 0, own_level, 1.0), layer.whole)
    if backend.can_skip_rare("steps in gain", midway):
        return LocalGain(level)
    around = wanted.grown((_SIDES_REACH, _SIDES_REACH)).clipped(layer.whole)
    step = _sides(layer.part(around), for_each_pixel(midway, around))
    return LocalGain(level, step.cut(wanted.within(around)))


def over_local_mean(
    layer: Layer, window: Window, box: Shape, step: Step | None, *, evened: bool
) -> Layer:
    """Divide each pixel in `window` by the mean of the box around it, on its own side of any step.

    See `local_ratio` for what it is to be `evened`.
    """

    def ratio(part: Layer) -> Array:
        return layer.backend.run(local_ratio, part.values, part.weight, window, box, evened)

    if step is None:
        return layer.part(window, ratio(layer))
    ratios = ratio(layer.only(step.far))
    ratios += ratio(layer.only(step.dim))
    ratios += ratio(layer.only(step.bright))
    if not evened:  # the seam holds no contrast, which is a ratio of one, or zero once evened
        ratios += only(cut(layer.weight, window), cut(step.seam, window))
    return layer.part(window, ratios)


def _sides(layer: Layer, midway: Array) -> Step:
    """Sort the pixels by whether they lie under `midway`, which is zero far from any step."""
    xp = namespace(midway)
    near_step = midway * layer.weight > 0

    def count(pixels: Array, side: int) -> Array:
        return box_sums(layer.backend, pixels, (side, side))

    def as_numbers(mask: Array) -> Array:
        return xp.astype(mask, midway.dtype)

    def is_mixed(dim: Array, near_count: Array, side: int) -> Array:
        dim_count = count(as_numbers(dim), side)
        return (dim_count > 0) & (dim_count < near_count)

    near = as_numbers(near_step)
    is_dark = near_step & (layer.values < midway)
    votes = 2 * as_numbers(is_dark) - near
    dim = near_step & (count(votes, _VOTE) > 0)
    on_edge = is_mixed(dim, count(near, _CORNER), _CORNER)
    dim = (dim & ~on_edge) | (on_edge & near_step & (count(votes, _SEAM) > 0))
    seam = near_step & (is_mixed(dim, count(near, _SEAM), _SEAM) | (on_edge & (dim != is_dark)))
    sided = near_step & ~seam
    return Step(sided & dim, sided & ~dim, seam, ~near_step)
