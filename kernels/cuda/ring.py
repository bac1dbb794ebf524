"""The ring on a GPU: a block walks down a band, with a thread for each column."""

from __future__ import annotations

from types import NotImplementedType

from ...core.arrays import Array, empty
from ...core.window import Shape, Window
from ..lanes import GROUP, Plane, constant
from ..ring import LINES, PAIR, Job, add_to, energy, group, plan, slide, start
from .target import cuda, kernel, pieces, scalar_like
from .windows import THREADS, WIDEST

_BAND = 32  # short, so that even one tile fills a large card


@kernel(block=(THREADS, 1), resident=3)
def _ring_energy(responses: Array, weight: Plane, floor: float, job: Job, out: Plane) -> None:
    lines = cuda.shared.array((LINES, THREADS), out.dtype)
    lane, step = cuda.threadIdx.x, THREADS + 1 - job.outer_cols
    across = pieces(out.shape[1], step)
    top, col = cuda.blockIdx.x // across * _BAND, cuda.blockIdx.x % across * step + lane
    least = constant(out, floor)
    for first in range(0, len(responses), PAIR):
        pair = responses[first : first + PAIR]
        start(pair, job, lines, lane, top, col)
        for row in range(top, min(top + _BAND, out.shape[0])):
            slide(pair, job, lines, lane, row, col)
            cuda.syncthreads()
            if lane <= THREADS - GROUP:
                group(pair, lines, lane)
            cuda.syncthreads()
            if lane < step:
                value = energy(pair, weight, least, job, lines, lane, row, col)
                add_to(out, first == 0, row, col, value)
            cuda.syncthreads()


def ring_energy(
    responses: Array,
    weight: Array,
    region: Window,
    ring: tuple[Shape, Shape],
    floor: float,
    signed: bool,
) -> Array | NotImplementedType:
    job = plan(region, ring, signed)
    if job.outer_cols > WIDEST:
        return NotImplemented
    out = empty(region.shape, responses)
    blocks = pieces(region.rows, _BAND) * pieces(region.cols, THREADS + 1 - job.outer_cols)
    _ring_energy(blocks, responses, weight, scalar_like(responses, floor), job, out)
    return out
