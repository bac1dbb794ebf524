"""Raising the scores of pixels to those of the blocks that lie within a wide target."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, beside, cut, namespace
from ..core.cells import WIDE_BLOCK, WIDE_PEAK, WideSearch
from ..core.window import Window
from .mirroring import mirrored_window

_IS_MIDDLE = np.pad([[True]], WIDE_BLOCK // 2)


def _examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    scores = rng.choice([np.nan, 0.1, 0.2, 0.5, 2], (11, 40))
    coarse = np.where(rng.random((12, 15)) < 0.02, np.nan, rng.random((12, 15)))
    for second_top in (0, 7):
        yield upload(scores), upload(coarse), WideSearch(4, 1, 5, second_top), 2.0, 0.25


@hot_loop("semip", _examples)
def with_wide_targets(
    scores: Array, coarse: Array, search: WideSearch, factor: float, threshold: float
) -> Array:
    """Return `scores`, raised to their blocks' levels where those reach the `threshold`.

    A block's level is `factor` times the least `coarse` score among itself and its neighbours, so
    only a target that fills them all counts. Lower levels would only blur the small targets.
    """
    xp = namespace(scores)
    is_middle = beside(scores, _IS_MIDDLE)[None, :, None, :]
    level = factor * _least_of_nine(coarse[: search.rows, :])[:, None, :, None]
    wide = xp.where(is_middle, WIDE_PEAK * level, level)
    if search.second_top:
        # Mirroring puts a target at the border in its own ring. The part of the ring that is in
        # the scene is weaker evidence, so it can list a contact but not rank it over others.
        unmirrored = coarse[search.second_top : search.second_top + search.rows, :]
        passes = factor * _least_of_nine(unmirrored) >= threshold
        is_raised = is_middle & passes[:, None, :, None] & ~(wide >= threshold)
        wide = xp.where(is_raised, WIDE_PEAK * threshold, wide)
    wide = xp.reshape(wide, (WIDE_BLOCK * search.rows, -1))
    wide = cut(wide, Window(search.top, search.left, *scores.shape))
    return xp.where((wide > scores) & (wide >= threshold), wide, scores)


def _least_of_nine(coarse: Array) -> Array:
    """Return the least score in the square of 3x3 blocks around each, or NaN if one has none."""
    xp = namespace(coarse)
    rows, cols = coarse.shape
    padded = mirrored_window(coarse, Window.whole(coarse.shape).grown((1, 1)))
    strips = reduce(xp.minimum, (padded[step : step + rows, :] for step in range(3)))
    return reduce(xp.minimum, (strips[:, step : step + cols] for step in range(3)))
