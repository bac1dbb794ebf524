"""Total variation on a GPU.

A large problem streams through memory, with a thread for each pixel and a launch for each
iteration. A block is a patch, so its neighbours' rows come from the cache. Each thread keeps its
channels in a column of shared memory that no other thread reads, so there is no barrier.

A small problem would wait on those launches. There a block copies its patch, with a pixel of halo
for each iteration, and takes the copy through all of them in one launch.
"""

from __future__ import annotations

from types import NotImplementedType

from ...core.arrays import Array, empty
from ...core.window import Window
from ..lanes import Plane, body, load, store
from ..tv import GAP_LINES, Site, gap_of_channel, gap_of_pixel, links_at, stacked, update
from .target import cuda, kernel, pieces

_WIDE, _STEP_ROWS, _GAP_ROWS = 32, 4, 2
_MOST_CHANNELS = 42  # in float64 these fill the shared memory that every card has
_STEP_LINES = (_MOST_CHANNELS, _WIDE * _STEP_ROWS)
_GAP_LINES = (GAP_LINES + 2 * _MOST_CHANNELS, _WIDE * _GAP_ROWS)
_PATCH = 16
_PATCH_THREADS = _PATCH * _PATCH
_MOST_VALUES_IN_PATCHES = 1 << 19  # their copies take about 100 MB


@body
def _corner(block: int, links: Plane, rows: int, cols: int) -> tuple[int, int]:
    """Of a block's patch, if each has this many rows and columns."""
    across = pieces(links.shape[1], cols)
    return block // across * rows, block % across * cols


@body
def _around(top: int, left: int, reach: int, links: Plane) -> Window:
    """A patch, and the pixels within `reach` of it."""
    bottom = min(top + _PATCH + reach, len(links) // 2)
    right = min(left + _PATCH + reach, links.shape[1])
    top, left = max(top - reach, 0), max(left - reach, 0)
    return Window(top, left, bottom - top, right - left)


@body
def _site(row: int, col: int, rows: int, cols: int, source: int, linear: int, target: int) -> Site:
    """A pixel of stacked planes of this size, whose arrays start at the three given rows."""
    above, below = source + max(row - 1, 0), source + min(row + 1, rows - 1)
    left, right = max(col - 1, 0), min(col + 1, cols - 1)
    return Site(above, source + row, below, left, col, right, linear + row, target + row, rows)


@kernel(block=(_WIDE, _STEP_ROWS))
def _step(
    state: Plane, linear: Plane, links: Plane, limits: Plane, mix: Plane, steps: Plane, out: Plane
) -> None:
    lines = cuda.shared.array(_STEP_LINES, state.dtype)
    rows, cols = len(links) // 2, links.shape[1]
    top, left = _corner(cuda.blockIdx.x, links, _STEP_ROWS, _WIDE)
    row, col = top + cuda.threadIdx.y, left + cuda.threadIdx.x
    if row < rows and col < cols:
        lane, site = (
            cuda.threadIdx.y * _WIDE + cuda.threadIdx.x,
            _site(row, col, rows, cols, 0, 0, 0),
        )
        update(state, linear, limits, mix, steps, links_at(links, row, col), site, lines, lane, out)


@kernel(block=(_PATCH_THREADS, 1))
def _steps_in_patches(
    state: Plane,
    linear: Plane,
    links: Plane,
    limits: Plane,
    mix: Plane,
    steps: Plane,
    count: int,
    copies: Array,
    all_lines: Array,
    out: Plane,
) -> None:
    """A copy stacks two states, which take turns, and then `linear`."""
    lane, copy, lines = cuda.threadIdx.x, copies[cuda.blockIdx.x], all_lines[cuda.blockIdx.x]
    top, left = _corner(cuda.blockIdx.x, links, _PATCH, _PATCH)
    held, rows, parts = _around(top, left, count, links), len(links) // 2, 4 * len(mix)
    turn = parts * held.rows
    for index in range(lane, held.rows * held.cols, _PATCH_THREADS):
        down, across = divmod(index, held.cols)
        for part in range(parts):
            at, row, col = (
                part * held.rows + down,
                part * rows + held.top + down,
                held.left + across,
            )
            store(copy, at, across, load(state, row, col))
            if part < len(mix):
                store(copy, 2 * turn + at, across, load(linear, row, col))
    for done in range(count):
        cuda.syncthreads()
        needed, source = _around(top, left, count - 1 - done, links), done % 2 * turn
        for index in range(lane, needed.rows * needed.cols, _PATCH_THREADS):
            row, col = needed.top + index // needed.cols, needed.left + index % needed.cols
            down, across = row - held.top, col - held.left
            site = _site(down, across, held.rows, held.cols, source, 2 * turn, turn - source)
            update(
                copy, copy, limits, mix, steps, links_at(links, row, col), site, lines, lane, copy
            )
    cuda.syncthreads()
    row, col = top + lane // _PATCH, left + lane % _PATCH
    if row < rows and col < links.shape[1]:
        for part in range(parts):
            at = count % 2 * turn + part * held.rows + row - held.top
            store(out, part * rows + row, col, load(copy, at, col - held.left))


@kernel(block=(_WIDE, _GAP_ROWS))
def _gap(
    state: Plane,
    observed: Plane,
    links: Plane,
    limits: Plane,
    design: Plane,
    response: Plane,
    steps: Plane,
    out: Plane,
) -> None:
    lines = cuda.shared.array(_GAP_LINES, state.dtype)
    rows, cols = len(links) // 2, links.shape[1]
    top, left = _corner(cuda.blockIdx.x, links, _GAP_ROWS, _WIDE)
    row, col = top + cuda.threadIdx.y, left + cuda.threadIdx.x
    if row < rows and col < cols:
        lane, edges = cuda.threadIdx.y * _WIDE + cuda.threadIdx.x, links_at(links, row, col)
        for channel in range(design.shape[0]):
            at = channel * rows + row
            gap_of_channel(state, limits, steps, edges, channel, at, col, lines, lane)
        gap_of_pixel(observed, design, response, row, col, lines, lane, out)


def _blocks(links: Array, rows: int, cols: int) -> int:
    return pieces(links.shape[1], rows) * pieces(links.shape[2], cols)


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
    latest, *fixed, out = stacked(state, linear, links, limits, mix, steps, spare)
    if count > 1 and linear.size <= _MOST_VALUES_IN_PATCHES:
        blocks = _blocks(links, _PATCH, _PATCH)
        rows, cols = (min(_PATCH + 2 * count, side) for side in links.shape[1:])
        copies = empty((blocks, 9 * len(mix) * rows, cols), state)
        lines = empty((blocks, len(mix), _PATCH_THREADS), state)
        _steps_in_patches(blocks, latest, *fixed, count, copies, lines, out)
    elif len(mix) <= _MOST_CHANNELS:
        targets = out, empty(out.shape, state)
        for left in reversed(range(count)):
            _step(_blocks(links, _STEP_ROWS, _WIDE), latest, *fixed, targets[left % 2])
            latest = targets[left % 2]
    else:
        return NotImplemented
    return out.reshape(state.shape)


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
    if len(design) > _MOST_CHANNELS:
        return NotImplemented
    out = empty((3, *state.shape[2:]), state)
    planes = stacked(state, observed, links, limits, design, response, steps, out)
    _gap(_blocks(links, _GAP_ROWS, _WIDE), *planes)
    return out
