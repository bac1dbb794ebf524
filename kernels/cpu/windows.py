"""Window sums on the CPU: a row at a time, through a line buffer."""

from __future__ import annotations

from ...arrays import Array, empty
from ...window import Shape, Window
from ..lanes import Plane, constant, load, load_inside, store, store_inside
from ..windows import (
    INNER,
    OUTER,
    RingJob,
    add_square,
    plan_ring,
    ring_ratio,
    ring_slide,
    ring_start,
    sum_across,
    sum_down,
    sum_groups,
)
from .target import Kernel, kernel, with_dense_rows
from .vectors import lane_count, scratch

_RING_BAND = 256


@kernel(registers=4)
def _column_sums(image: Plane, height: int, out: Plane) -> None:
    for first in range(0, out.shape[0], height):
        for col in range(0, out.shape[1], lane_count(image)):
            sum_down(image, out, height, first, col)


@kernel(registers=4)
def _row_sums(image: Plane, width: int, out: Plane) -> None:
    lanes = lane_count(image)
    span = out.shape[1] + width - 1
    lines = scratch(image, 2, span + 2 * lanes)
    for row in range(out.shape[0]):
        for col in range(0, span, lanes):
            store(lines, 0, col, load_inside(image, row, col - width // 2))
        for col in range(0, span, lanes):
            sum_groups(lines, 0, col)
        for col in range(0, out.shape[1], lanes):
            store_inside(out, row, col, sum_across(lines, 0, col, width))


@kernel(registers=4)
def _ring_energy(
    responses: Array, valid: Plane, weight: Plane, floor: float, job: RingJob, out: Plane
) -> None:
    lanes = lane_count(out)
    span = out.shape[1] + job.outer_cols - 1
    lines = scratch(out, 4, span + 2 * lanes)
    outers, inners = scratch(out, len(responses), span), scratch(out, len(responses), span)
    least = constant(out, floor)
    for row in range(out.shape[0]):
        # Planes take turns within a row, so that they share its mask, weights and output.
        for index in range(len(responses)):
            response = responses[index]
            for col in range(0, span, lanes):
                if row % _RING_BAND:
                    outer, inner = load(outers, index, col), load(inners, index, col)
                else:
                    outer, inner = ring_start(response, valid, job, row, col)
                outer, inner = ring_slide(response, valid, job, row, col, outer, inner)
                store(outers, index, col, outer)
                store(inners, index, col, inner)
                store(lines, OUTER, col, outer)
                store(lines, INNER, col, inner)
            for col in range(0, span, lanes):
                sum_groups(lines, OUTER, col)
                sum_groups(lines, INNER, col)
            for col in range(0, out.shape[1], lanes):
                ratio = ring_ratio(response, weight, least, lines, col, job, row, col)
                add_square(out, job, index, row, col, ratio)


def _along(sums: Kernel, image: Array, length: int) -> Array:
    out = empty(image.shape, image)
    sums(with_dense_rows(image), length, out)
    return out


def column_sums(image: Array, height: int) -> Array:
    return _along(_column_sums, image, height)


def row_sums(image: Array, width: int) -> Array:
    return _along(_row_sums, image, width)


def ring_energy(
    responses: Array,
    valid: Array,
    weight: Array,
    region: Window,
    ring: tuple[Shape, Shape],
    floor: float,
    signed: bool,
) -> Array:
    out = empty(region.shape, responses)
    job = plan_ring(region, ring, len(responses), signed)
    _ring_energy(*map(with_dense_rows, (responses, valid, weight)), float(floor), job, out)
    return out
