"""Adding wide targets to the scores on a GPU: a thread for each pixel."""

from __future__ import annotations

import math

from ...core.arrays import Array, empty
from ...core.cells import WIDE_BLOCK, WIDE_PEAK, WideSearch
from ..lanes import Lanes, Plane, body, constant, load, store
from .pixels import BLOCK, blocks_for, pixel_of
from .target import cuda, kernel, scalar_like


@body
def _least_of_nine(coarse: Plane, top: int, rows: int, row: int, col: int) -> Lanes:
    """Return the least score around a block, in the `rows` from `top`; or NaN if one has none."""
    least = constant(coarse, math.inf)
    for down in range(-1, 2):
        for across in range(-1, 2):
            y = top + min(max(row + down, 0), rows - 1)
            score = load(coarse, y, min(max(col + across, 0), coarse.shape[1] - 1))
            if score < least or math.isnan(score):
                least = score
    return least


@kernel(block=BLOCK)
def _with_wide_targets(
    scores: Plane, coarse: Plane, search: WideSearch, factor: float, threshold: float, out: Plane
) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    if row < out.shape[0] and col < out.shape[1]:
        block_row, down = divmod(search.top + row, WIDE_BLOCK)
        block_col, across = divmod(search.left + col, WIDE_BLOCK)
        wide = factor * _least_of_nine(coarse, 0, search.rows, block_row, block_col)
        if down == across == WIDE_BLOCK // 2:
            peak = constant(out, WIDE_PEAK)
            wide *= peak
            if search.second_top and not wide >= threshold:
                least = _least_of_nine(coarse, search.second_top, search.rows, block_row, block_col)
                if factor * least >= threshold:
                    wide = peak * threshold
        score = load(scores, row, col)
        store(out, row, col, wide if wide > score and wide >= threshold else score)


def with_wide_targets(
    scores: Array, coarse: Array, search: WideSearch, factor: float, threshold: float
) -> Array:
    out = empty(scores.shape, scores)
    settings = scalar_like(out, factor), scalar_like(out, threshold)
    _with_wide_targets(blocks_for(out), scores, coarse, search, *settings, out)
    return out
