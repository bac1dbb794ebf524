"""A second, coarser search, for targets so wide that they lie in their own background."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from ...core.arrays import Array, beside, cut, full, namespace
from ...core.cells import Cell, SemipCells
from ...core.window import Window
from ...ops.mirroring import mirrored_window
from ..protocol import Tile

_BLOCK = 3  # pixels; the blocks are fixed to the image's grid
_CELLS = SemipCells(Cell(1), Cell(11, 9), Cell(13, 11))  # in blocks
_MARGIN = _CELLS.variability.reach + 1
# With this, the highest score of four real backgrounds is just under the threshold.
_CALIBRATION = 1.3
# A block peaks at its middle. A flat one in the corner of a scene would be no local maximum.
_PEAK = 1.0001
_IS_MIDDLE = np.pad([[True]], 1)

MAX_SIZE = 20  # pixels; a wider target fades as it enters the ring
REACH = _BLOCK * _MARGIN + _BLOCK - 1


def block_sums(tile: Tile) -> tuple[Array, Array]:
    """Return the sum of the features in each block that the tile touches, and its valid pixels.

    Angles are the same for a sum as for a mean, and a block that is partly missing weighs less.
    """
    xp = namespace(tile.pixels)
    valid = xp.astype(tile.valid, xp.float32)
    return _summed(tile.pixels, tile.window), _summed(valid, tile.window)


def scores(
    tile: Tile,
    blocks: Array,
    semip: Callable[[Array, SemipCells], Array],
    cells: SemipCells,
    threshold: float,
) -> Array:
    """Return scores for the tile's core, on the scale of those that the finer `cells` give.

    Each is the least SemiP score among 3x3 blocks, so only a target that fills them all counts.
    """
    xp = namespace(blocks)
    covered = tile.window.aligned(_BLOCK)
    core = tile.core.aligned(_BLOCK)
    inner = Window(*(side // _BLOCK for side in core.within(covered)))
    factor = _CALIBRATION * cells.variability.size / _CELLS.variability.size
    needed = inner.grown((_MARGIN, _MARGIN))
    least = factor * _least_of_nine(semip(mirrored_window(blocks, needed), _CELLS))
    is_middle = beside(least, _IS_MIDDLE)[None, :, None, :]
    level = least[:, None, :, None]
    spread = xp.where(is_middle, _PEAK * level, level)
    if needed.clipped(Window.whole(blocks.shape)) != needed:
        # Mirroring puts a target at the border in its own ring. The part of the ring that is in
        # the scene is weaker evidence, so it can list a contact but not rank it over others.
        passes = factor * _least_of_nine(_unmirrored(blocks, inner, semip)) >= threshold
        is_raised = is_middle & passes[:, None, :, None] & ~(spread >= threshold)
        spread = xp.where(is_raised, _PEAK * threshold, spread)
    return cut(xp.reshape(spread, core.shape), tile.core.within(core))


def _unmirrored(blocks: Array, inner: Window, semip: Callable[[Array, SemipCells], Array]) -> Array:
    """Return scores for `inner` and one block around it, with rings that stop at the border."""
    wanted = inner.grown((1, 1))
    inside = wanted.clipped(Window.whole(blocks.shape))
    reach = _CELLS.variability.reach
    coarse = semip(cut(blocks, inside.grown((reach, reach))), _CELLS)
    return mirrored_window(coarse, wanted.within(inside))


def _least_of_nine(coarse: Array) -> Array:
    """Return the least score in each square of 3x3 blocks."""
    xp = namespace(coarse)
    rows, cols = (length - 2 for length in coarse.shape)
    strips = reduce(xp.minimum, (coarse[step : step + rows, :] for step in range(3)))
    return reduce(xp.minimum, (strips[:, step : step + cols] for step in range(3)))


def _summed(planes: Array, window: Window) -> Array:
    """Sum over the blocks, for planes that lie at `window`. Padding them would cost a copy."""
    for axis, (start, stop) in enumerate(window.ranges, planes.ndim - 2):
        shape = list(planes.shape)
        shape[axis] = math.ceil(stop / _BLOCK) - start // _BLOCK
        sums = full(tuple(shape), 0, planes)
        before = (slice(None),) * axis
        for step in range(min(_BLOCK, stop - start)):
            lines = planes[(*before, slice(step, None, _BLOCK), ...)]
            first = (start % _BLOCK + step) // _BLOCK
            sums[(*before, slice(first, first + lines.shape[axis]), ...)] += lines
        planes = sums
    return planes
