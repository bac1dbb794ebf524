"""Total variation on a GPU: a thread for each pixel, and a launch for each iteration.

A block is a patch, so its neighbours' rows come from the cache. Each thread keeps its channels in a
column of shared memory that no other thread reads, so there is no barrier.
"""

from __future__ import annotations

from types import NotImplementedType

from ...arrays import Array, empty
from ..lanes import Plane
from ..tv import GAP_LINES, Site, gap_of_channel, gap_of_pixel, links_at, update
from .target import cuda, kernel, pieces

_WIDE, _STEP_ROWS, _GAP_ROWS = 32, 4, 2
_MOST_CHANNELS = 42  # in float64 these fill the shared memory that every card has
_STEP_LINES = (_MOST_CHANNELS, _WIDE * _STEP_ROWS)
_GAP_LINES = (GAP_LINES + 2 * _MOST_CHANNELS, _WIDE * _GAP_ROWS)


@kernel(block=(_WIDE, _STEP_ROWS))
def _step(
    state: Plane,
    linear: Plane,
    down: Plane,
    across: Plane,
    limits: Plane,
    mix: Plane,
    steps: Plane,
    out: Plane,
) -> None:
    lines = cuda.shared.array(_STEP_LINES, state.dtype)
    rows, cols = down.shape
    row = cuda.blockIdx.x // pieces(cols, _WIDE) * _STEP_ROWS + cuda.threadIdx.y
    col = cuda.blockIdx.x % pieces(cols, _WIDE) * _WIDE + cuda.threadIdx.x
    if row < rows and col < cols:
        above, below = max(row - 1, 0), min(row + 1, rows - 1)
        site = Site(above, row, below, max(col - 1, 0), col, min(col + 1, cols - 1), row, row, rows)
        lane, edges = cuda.threadIdx.y * _WIDE + cuda.threadIdx.x, links_at(down, across, row, col)
        update(state, linear, limits, mix, steps, edges, site, lines, lane, out)


@kernel(block=(_WIDE, _GAP_ROWS))
def _gap(
    state: Plane,
    observed: Plane,
    down: Plane,
    across: Plane,
    limits: Plane,
    design: Plane,
    response: Plane,
    steps: Plane,
    out: Plane,
) -> None:
    lines = cuda.shared.array(_GAP_LINES, state.dtype)
    rows, cols = down.shape
    row = cuda.blockIdx.x // pieces(cols, _WIDE) * _GAP_ROWS + cuda.threadIdx.y
    col = cuda.blockIdx.x % pieces(cols, _WIDE) * _WIDE + cuda.threadIdx.x
    if row < rows and col < cols:
        lane, edges = cuda.threadIdx.y * _WIDE + cuda.threadIdx.x, links_at(down, across, row, col)
        for channel in range(design.shape[0]):
            at = channel * rows + row
            gap_of_channel(state, limits, steps, edges, channel, at, col, lines, lane)
        gap_of_pixel(observed, design, response, row, col, lines, lane, out)


def _stacked(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def tv_steps(
    state: Array,
    linear: Array,
    links: Array,
    limits: Array,
    mix: Array,
    steps: Array,
    count: int,
    spare: Array,
    threads: int,
) -> Array | NotImplementedType:
    _, channels, rows, cols = state.shape
    if channels > _MOST_CHANNELS:
        return NotImplemented
    blocks = pieces(rows, _STEP_ROWS) * pieces(cols, _WIDE)
    fixed = _stacked(linear), links[0], links[1], limits, mix, steps
    latest = _stacked(state)
    targets = _stacked(spare), empty(latest.shape, state)
    for left in reversed(range(count)):
        _step(blocks, latest, *fixed, targets[left % 2])
        latest = targets[left % 2]
    return latest.reshape(state.shape)


def tv_gap(
    state: Array,
    observed: Array,
    links: Array,
    limits: Array,
    design: Array,
    response: Array,
    steps: Array,
    threads: int,
) -> Array | NotImplementedType:
    _, channels, rows, cols = state.shape
    if channels > _MOST_CHANNELS:
        return NotImplemented
    out = empty((3, rows, cols), state)
    blocks = pieces(rows, _GAP_ROWS) * pieces(cols, _WIDE)
    planes = _stacked(state), _stacked(observed), links[0], links[1], limits, design, response
    _gap(blocks, *planes, steps, _stacked(out))
    return out
