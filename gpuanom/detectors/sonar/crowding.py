"""Objects that lie so close together that each would raise the others' background.

Rough seabed and a crowd of objects both give a ring large responses. In the crowd, quiet seabed
lies between the objects, so the mean contrast stands far above its geometric mean. It does beside
a stripe or an edge too, but there the gradients all point one way.
"""

from __future__ import annotations

from dataclasses import replace

from ...core.arrays import Array, clip, cut, device, namespace, only
from ...core.window import Window
from ..layer import Layer
from .gain import Step, over_local_mean
from .lattice import Lattice

_BLOCK = 3  # contrast is that of the means of such squares, which hold less speckle than pixels do
_BLOCKS = 17, 17  # about the size of a ring
_GAIN_BLOCKS = 13, 13
_MIN_BLOCKS = 200
_QUIET = 0.02  # a contrast that is added to all, so that flat areas do not rule the geometric mean

# The ratio of the two means is under 1.5 in speckle, even around one plain object.
_MIN_CROWDED_RATIO = 1.65
_STEEPNESS = 20
_MAX_EXTRA = 3.5
# Rocks make crowds too, so a lifted score passes the usual threshold but outranks no clear object.
_CEILING = 70.0
_CEILING_SLOPE = 0.15  # it keeps each peak in its place
_MAX_COHERENCE = 0.5  # of the gradients: 0 if they point every way, and 1 along a straight edge
_COHERENCE_RAMP = 0.15
_CORNERS = (-1, -1), (-1, 1), (1, -1), (1, 1)


def lifted(scores: Array, layer: Layer, core: Window, step: Step | None) -> Array:
    """The scores of a layer's core, with what a crowd took from them given back.

    `layer` holds amplitudes, and `core` is where its core lies in the image. The seabed beside a
    `step` in gain plays no part.
    """
    extra = _extra(layer if step is None else layer.without(step.nearby), core)
    if extra is None:
        return scores
    xp = namespace(scores)
    ceiling = _CEILING + _CEILING_SLOPE * scores
    return xp.maximum(scores, xp.minimum(scores + extra * scores, ceiling))


def _extra(layer: Layer, core: Window) -> Array | None:
    """By what share of itself each score of the core should rise, or None if none should."""
    xp = namespace(layer.values)
    lattice = Lattice(layer, core, _BLOCK)
    if not lattice.has_points:
        return None
    blocks = _block_roots(layer, lattice)
    count = blocks.counts(_BLOCKS)

    def mean_of(plane: Array) -> Array:
        return blocks.sums(plane * blocks.weight, _BLOCKS) / count

    # A waterfall's own gain will not do: its mean down each column sinks under a file of shadows.
    evened = 2 * over_local_mean(blocks, _GAIN_BLOCKS).values - 2
    contrast = xp.abs(evened) + _QUIET
    ratio = mean_of(contrast) / xp.exp(mean_of(xp.log(contrast)))
    crowded = (ratio > _MIN_CROWDED_RATIO) & (count >= _MIN_BLOCKS)
    if layer.backend.can_skip(crowded):
        return None
    extra = clip((ratio / _MIN_CROWDED_RATIO) ** _STEEPNESS - 1, 0.0, _MAX_EXTRA)
    coherence = _coherence(replace(blocks, values=evened))
    scattered = clip((_MAX_COHERENCE - coherence) / _COHERENCE_RAMP, 0.0, 1.0)
    return lattice.spread(only(extra * scattered, crowded), layer.core)


def _block_roots(layer: Layer, lattice: Lattice) -> Layer:
    """The root of each block's mean amplitude, as a layer. A block is valid if all of it is."""
    xp = namespace(layer.values)
    roots = xp.sqrt(lattice.sums(layer.values, _BLOCK))
    if layer.is_full:  # blocks that the image's edge cuts are still not whole
        rows, cols = layer.values.shape
        down = xp.arange(lattice.top, rows, _BLOCK, device=device(roots))[:, None]
        across = xp.arange(lattice.left, cols, _BLOCK, device=device(roots))
        is_whole = (down < rows - 1) & (across < cols - 1)
    else:
        is_whole = lattice.sums(layer.weight, _BLOCK) == _BLOCK**2
    weight = xp.astype(is_whole, roots.dtype)
    return Layer(roots * weight, weight, Window.whole(roots.shape), layer.backend)


def _coherence(layer: Layer) -> Array:
    """The coherence of the structure tensor around each block, from 0 to 1."""
    xp = namespace(layer.values)

    def corners(plane: Array) -> list[Array]:
        return [cut(plane, Window(down, across, *plane.shape)) for down, across in _CORNERS]

    # Differences across the diagonals are as good as those down and across, turned.
    first, second, third, fourth = corners(layer.values)
    is_whole = sum(corners(layer.weight)) == len(_CORNERS)
    falling = only(fourth - first, is_whole)
    rising = only(second - third, is_whole)
    total = layer.sums(falling * falling + rising * rising, _BLOCKS)
    difference = layer.sums(falling * falling - rising * rising, _BLOCKS)
    product = layer.sums(2 * falling * rising, _BLOCKS)
    return xp.hypot(difference, product) / (total + 1e-12)
