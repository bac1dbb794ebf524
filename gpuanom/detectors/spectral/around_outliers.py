"""Searching beside outliers. One wild pixel would hide every target whose ring holds it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...core.arrays import Array, cut, namespace, only, to_host
from ..protocol import Tile

# An outlier has a feature this many times their root mean square length. Real targets reach 9.
_MIN_SIZE = 15.0
_STEP = 4  # between one rank of outliers and the next, in the size of their features


def search_around_outliers(
    tile: Tile, search: Callable[[Tile], Array], reach: int, mean_energy: float
) -> Array:
    """Score each pixel as if the outliers of a higher rank than its own were missing.

    `search` looks `reach` pixels far, and `mean_energy` is the features' mean squared length.
    """
    xp = namespace(tile.pixels)
    scores = search(tile)
    min_size = _MIN_SIZE * math.sqrt(mean_energy)
    if tile.backend.can_skip_rare("outliers", xp.max(xp.abs(tile.pixels)) > min_size):
        return scores
    sizes = to_host(xp.maximum(xp.max(tile.pixels, axis=0), -xp.min(tile.pixels, axis=0)))
    ranks = np.ceil(np.log(np.maximum(sizes / min_size, 1)) / math.log(_STEP))
    side = tile.backend.sizes.searched_again_side
    for core in tile.core.split((side, side)):
        part = replace(tile, core=core).clipped(core.grown((reach, reach)))
        nearby = cut(ranks, part.window.within(tile.window))
        place = core.within(tile.core).slices
        for rank in np.unique(nearby[nearby > 0])[::-1]:
            valid = part.valid & tile.backend.upload(nearby < rank)
            without = search(replace(part, pixels=only(part.pixels, valid), valid=valid))
            is_scored = valid[part.local_core.slices] & ~xp.isnan(without)
            scores[place] = xp.where(is_scored, without, scores[place])
    return scores
