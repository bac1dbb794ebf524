"""The ring on the CPU: a row at a time, through a line buffer."""

from __future__ import annotations

from ...core.arrays import Array, empty
from ...core.window import Shape, Window
from ..lanes import Plane, constant
from ..ring import LINES, PAIR, Job, add_to, energy, group, plan, slide, start
from .memory import scratch
from .target import kernel, with_dense_rows
from .vectors import lane_count

_BAND = 256


@kernel(registers=4)
def _ring_energy(responses: Array, weight: Plane, floor: float, job: Job, out: Plane) -> None:
    lanes, least = lane_count(out), constant(out, floor)
    span = out.shape[1] + job.outer_cols - 1
    lines = scratch(out, LINES, span + 2 * lanes)
    for first in range(0, len(responses), PAIR):
        pair = responses[first : first + PAIR]
        for row in range(out.shape[0]):
            for col in range(0, span, lanes):
                if row % _BAND == 0:
                    start(pair, job, lines, col, row, col)
                slide(pair, job, lines, col, row, col)
            for col in range(0, span, lanes):
                group(pair, lines, col)
            for col in range(0, out.shape[1], lanes):
                value = energy(pair, weight, least, job, lines, col, row, col)
                add_to(out, first == 0, row, col, value)


def ring_energy(
    responses: Array,
    weight: Array,
    region: Window,
    ring: tuple[Shape, Shape],
    floor: float,
    signed: bool,
) -> Array:
    out, job = empty(region.shape, responses), plan(region, ring, signed)
    _ring_energy(with_dense_rows(responses), with_dense_rows(weight), float(floor), job, out)
    return out
