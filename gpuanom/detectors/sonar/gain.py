"""Removing gain, even where it is far from the scene's level or changes in a step.

A plain local mean fails beside a step: the bright side swamps the dim side's mean, and the edge
that is left hides objects and raises false ones. There each side takes its own mean.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...core.arrays import Array, cut, namespace, only
from ...core.window import Shape, Window
from ..layer import Layer
from ..validity import black
from .lattice import Lattice

# The seabed's brightness is measured in squares, which are centred on a lattice.
_SQUARE = 33  # larger than any shadow of an object that is sought
_SPACING = 8
_ROW_STEP = 4  # a square's statistics take every fourth row, which is quicker and good enough
_NEARBY = 4  # how many lattice points away a square counts as near
_MIN_COVER = 0.4  # the share of a square that must be valid

_DIM = 0.22  # of the level; seabed under this, or over its inverse, has a level of its own
_MIN_STEP = 4.5  # the ratio of the brightest square nearby to the dimmest
_VOTE = 21  # a pixel's side of a step is the majority's in this square, so shadows do not count
_CORNER = 11  # the majority rounds corners, so in this square around its edge each pixel decides

LEVEL_REACH = _SPACING // 2 + _NEARBY * _SPACING + _SQUARE // 2 + black.GRAIN
STEP_REACH = LEVEL_REACH + _VOTE // 2 + _CORNER // 2 + 2


@dataclass(frozen=True)
class Step:
    """The two sides of the steps in gain, as masks. Pixels far from any step are on neither."""

    dim: Array
    bright: Array
    seam: Array  # where the sides meet, and a pixel may be a blend of both

    @property
    def nearby(self) -> Array:
        return self.dim | self.bright | self.seam

    def cut(self, window: Window) -> Step:
        return Step(cut(self.dim, window), cut(self.bright, window), cut(self.seam, window))


@dataclass(frozen=True)
class LocalGain:
    level: Array | float = 1.0  # what black is judged against, in units of the scene's level
    step: Step | None = None


def local_gain(layer: Layer, core: Window) -> LocalGain:
    """Find the dim and the bright seabed in a layer, whose core lies at `core` in the image."""
    xp = namespace(layer.values)
    lattice = Lattice(layer, core, _SPACING)
    if not lattice.has_points:
        return LocalGain()
    values = lattice.rows(layer.values, _ROW_STEP)
    count = lattice.sums(lattice.rows(layer.weight, _ROW_STEP), _SQUARE, _ROW_STEP)

    def mean_of(rows: Array) -> Array:
        return lattice.sums(xp.astype(rows, count.dtype, copy=False), _SQUARE, _ROW_STEP) / count

    mean = mean_of(values)
    usable = (count > _MIN_COVER * _SQUARE**2 / _ROW_STEP) & (mean > 0)
    # Most seabed leaves at the first of these tests, and most borders at the second.
    if _is_uniform(mean, usable):
        return LocalGain()
    usable &= black.is_even(mean, mean_of(xp.sqrt(values)))
    if _is_uniform(mean, usable):
        return LocalGain()
    usable &= black.has_grain(values, mean_of)
    dimmest = _nearby(xp.where(usable, mean, math.inf), xp.minimum, math.inf)
    brightest = _nearby(only(mean, usable), xp.maximum, 0.0)
    has_own_level = (brightest > 0) & ((dimmest < _DIM) | (dimmest > 1 / _DIM))
    has_step = brightest > _MIN_STEP * dimmest
    if not xp.any(has_own_level | has_step):
        return LocalGain()
    whole = Window.whole(layer.values.shape)
    level = lattice.spread(xp.where(has_own_level, dimmest, 1.0), whole)
    if layer.backend.can_skip(has_step):
        return LocalGain(level)
    midway = lattice.spread(only(xp.sqrt(dimmest * brightest), has_step), whole)
    return LocalGain(level, _sides(layer, midway))


def over_local_mean(layer: Layer, box: Shape, step: Step | None = None) -> Layer:
    """Divide each pixel by the mean of the box around it, on its own side of any step."""
    if step is None:
        return replace(layer, values=_ratio(layer, box))
    ratio = only(layer.weight, step.seam)  # which is as if the seam held no contrast
    for part in (step.dim, step.bright, ~step.nearby):
        ratio += _ratio(layer.without(~part), box)
    return replace(layer, values=ratio)


def _is_uniform(mean: Array, usable: Array) -> bool:
    """Whether the usable squares are too like the level, and each other, to need more work.

    A GPU waits for this answer too, because the work would cost it more than the wait.
    """
    xp = namespace(mean)
    dimmest = xp.min(xp.where(usable, mean, math.inf))
    brightest = xp.max(only(mean, usable))
    return not (dimmest < _DIM) | (brightest > 1 / _DIM) | (brightest > _MIN_STEP * dimmest)


def _ratio(layer: Layer, box: Shape) -> Array:
    total = layer.sums(layer.values, box)
    total += 1e-20  # where no pixel is valid, zero is divided by this
    ratio = layer.counts(box)
    ratio *= layer.values
    ratio /= total
    return ratio


def _sides(layer: Layer, midway: Array) -> Step:
    """Sort the pixels by whether they lie under `midway`, which is zero far from any step."""
    xp = namespace(midway)

    def count(pixels: Array, side: int) -> Array:
        return layer.sums(xp.astype(pixels, midway.dtype), (side, side))

    def between(first: Array, second: Array, side: int) -> Array:
        return (count(first, side) > 0) & (count(second, side) > 0)

    near_step = (midway > 0) & (layer.weight > 0)
    is_dark = near_step & (layer.values < midway)
    dim = near_step & (2 * count(is_dark, _VOTE) > count(near_step, _VOTE))
    on_edge = between(dim, near_step & ~dim, _CORNER)
    dim = xp.where(on_edge, near_step & (2 * count(is_dark, 3) > count(near_step, 3)), dim)
    seam = near_step & (between(dim, near_step & ~dim, 3) | (on_edge & (dim != is_dark)))
    return Step(dim & ~seam, near_step & ~dim & ~seam, seam)


def _nearby(points: Array, extreme: Callable[[Array, Array], Array], outside: float) -> Array:
    """The least or the greatest of the 9x9 lattice points around each, as threes of threes."""
    points = cut(points, Window.whole(points.shape).grown((_NEARBY, _NEARBY)), outside)
    for gap in (1, 3):
        points = extreme(extreme(points[: -2 * gap, :], points[gap:-gap, :]), points[2 * gap :, :])
        points = extreme(extreme(points[:, : -2 * gap], points[:, gap:-gap]), points[:, 2 * gap :])
    return points
