"""Total variation on the CPU: several iterations in each sweep over memory.

Rows of a strip enter a ring that fits the cache. Each iteration runs one row behind the one before
and writes over the row that it has just spent. Strips and bands repeat one pixel of their
neighbours for each iteration, so they need not wait for each other.
"""

from __future__ import annotations

from functools import partial

from ...core.arrays import Array, empty
from ...core.threads import for_each_band
from ...core.window import Window
from ..lanes import Plane, load_inside, store, store_inside
from ..tv import GAP_LINES, Site, gap_of_channel, gap_of_pixel, links_at, stacked, update
from .memory import scratch
from .target import inlined, kernel, with_dense_rows
from .vectors import lane_count

_RING_BYTES = 1 << 23  # wide strips in the last cache beat narrow ones in the second
_NARROWEST_STRIP = 128
_GAP_STRIP = 512
_MARGIN = 16  # columns before a ring's first, so that it has a left neighbour and stays aligned


@inlined
def _bring(source: Plane, pitch: int, row: int, left: int, ring: Plane, first: int) -> None:
    """Copy one row of each stacked plane of `source` to the ring."""
    span = ring.shape[1] - 2 * _MARGIN
    for index in range(source.shape[0] // pitch):
        at = index * pitch + row
        for col in range(0, span, lane_count(ring)):
            store(ring, first + index, _MARGIN + col, load_inside(source, at, left + col))


@inlined
def _send(ring: Plane, first: int, left: int, target: Plane, pitch: int, row: int) -> None:
    """The reverse of `_bring`, from column `left` of the ring."""
    for index in range(target.shape[0] // pitch):
        at = index * pitch + row
        for col in range(0, target.shape[1], lane_count(ring)):
            store_inside(target, at, col, load_inside(ring, first + index, left + col))


@inlined
def _clear_margins(ring: Plane) -> None:
    for row in range(ring.shape[0]):
        ring[row, _MARGIN - 1] = ring[row, ring.shape[1] - _MARGIN] = 0


@kernel(registers=2)
def _sweep(
    state: Plane,
    linear: Plane,
    links: Plane,
    limits: Plane,
    mix: Plane,
    steps: Plane,
    count: int,
    core: Window,
    out: Plane,
) -> None:
    lanes, channels, rows = lane_count(state), len(mix), links.shape[0] // 2
    left = max(core.left - count, 0)
    right = min(core.left + core.cols + count, state.shape[1])
    span = (right - left + lanes - 1) // lanes * lanes
    slots, height = 2 * count + 1, 4 * channels
    ring = scratch(state, slots * height, span + 2 * _MARGIN)
    linears = scratch(state, (count + 1) * channels, span + 2 * _MARGIN)
    lines = scratch(state, channels, lanes)
    _clear_margins(ring)
    bottom = core.top + core.rows

    def slot(row: int, done: int) -> int:
        """Where a row lies in the ring after `done` iterations, each of which moves it back."""
        return (row - done) % slots * height

    def linear_slot(row: int) -> int:
        return row % (count + 1) * channels

    for entering in range(max(core.top - count, 0), bottom + count):
        if entering < rows:
            _bring(state, rows, entering, left, ring, slot(entering, 0))
            _bring(linear, rows, entering, left, linears, linear_slot(entering))
        for done in range(count):
            row, reach = entering - 1 - done, count - 1 - done
            if max(core.top - reach, 0) <= row < min(bottom + reach, rows):
                here, spent, linear_row = slot(row, done), slot(row - 1, done), linear_slot(row)
                above = spent if row else here
                below = slot(row + 1, done) if row + 1 < rows else here
                for col in range(_MARGIN, _MARGIN + span, lanes):
                    site = Site(above, here, below, col - 1, col, col + 1, linear_row, spent, 1)
                    edges = links_at(links, row, left + col - _MARGIN)
                    update(ring, linears, limits, mix, steps, edges, site, lines, 0, ring)
        finished = entering - count
        if finished >= core.top:
            kept, start = out[:, core.left : core.left + core.cols], _MARGIN + core.left - left
            _send(ring, slot(finished, count), start, kept, rows, finished)


@kernel(registers=2)
def _gap(
    state: Plane,
    observed: Plane,
    links: Plane,
    limits: Plane,
    design: Plane,
    response: Plane,
    steps: Plane,
    out: Plane,
    band: Window,
) -> None:
    lanes, channels, rows = lane_count(state), design.shape[0], links.shape[0] // 2
    lines = scratch(state, GAP_LINES + 2 * channels, _GAP_STRIP)
    for row in range(band.top, band.top + band.rows):
        for left in range(0, out.shape[1], _GAP_STRIP):
            right = min(left + _GAP_STRIP, out.shape[1])
            for channel in range(channels):
                at = channel * rows + row
                for col in range(left, right, lanes):
                    edges = links_at(links, row, col)
                    gap_of_channel(state, limits, steps, edges, channel, at, col, lines, col - left)
            for col in range(left, right, lanes):
                gap_of_pixel(observed, design, response, row, col, lines, col - left, out)


def _work(state: Array) -> Window:
    """The rows, with a column for each value in them, which is what threads are weighed against."""
    return Window(0, 0, state.shape[2], state.shape[1] * state.shape[3])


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
) -> Array:
    _, channels, _, cols = state.shape
    *planes, out = map(with_dense_rows, stacked(state, linear, links, limits, mix, steps, spare))
    column_bytes = (9 * count + 5) * channels * state.itemsize
    strips = -(-cols // max(_RING_BYTES // column_bytes, _NARROWEST_STRIP))

    def sweep(band: Window) -> None:
        for core in band._replace(cols=cols).split((band.rows, -(-cols // strips))):
            _sweep(*planes, count, core, out)

    for_each_band(sweep, _work(state), threads, 1)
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
) -> Array:
    out = empty((3, *state.shape[2:]), state)
    arrays = state, observed, links, limits, design, response, steps, out
    planes = list(map(with_dense_rows, stacked(*arrays)))
    for_each_band(partial(_gap, *planes), _work(state), threads, 1)
    return out
