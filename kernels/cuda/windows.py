"""Window sums on a GPU: a thread for each column, with neighbours meeting in shared memory."""

from __future__ import annotations

from types import NotImplementedType

from ...arrays import Array, empty
from ...window import Shape, Window
from ..lanes import GROUP, Plane, constant, load_inside, store, store_inside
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
from .target import cuda, kernel, pieces, scalar_like

_THREADS = 256
_WIDEST = _THREADS // 2 + 1  # beyond this, most of a block's threads would hold only halo
_RING_BAND = 32  # short, so that even one tile fills a large card


@kernel(block=(_THREADS, 1))
def _column_sums(image: Plane, height: int, out: Plane) -> None:
    across = pieces(out.shape[1], _THREADS)
    col = cuda.blockIdx.x % across * _THREADS + cuda.threadIdx.x
    sum_down(image, out, height, cuda.blockIdx.x // across * height, col)


@kernel(block=(_THREADS, 1))
def _row_sums(image: Plane, width: int, out: Plane) -> None:
    lines = cuda.shared.array((2, _THREADS), image.dtype)
    lane, step = cuda.threadIdx.x, _THREADS + 1 - width
    across = pieces(out.shape[1], step)
    row, col = cuda.blockIdx.x // across, cuda.blockIdx.x % across * step + lane
    store(lines, 0, lane, load_inside(image, row, col - width // 2))
    cuda.syncthreads()
    if lane <= _THREADS - GROUP:
        sum_groups(lines, 0, lane)
    cuda.syncthreads()
    if lane < step:
        store_inside(out, row, col, sum_across(lines, 0, lane, width))


@kernel(block=(_THREADS, 1), resident=2)
def _ring_energy(
    responses: Array, valid: Plane, weight: Plane, floor: float, job: RingJob, out: Plane
) -> None:
    """A block walks down a band. Each thread slides its own column's sums, in registers."""
    lines = cuda.shared.array((4, _THREADS), out.dtype)
    lane, step = cuda.threadIdx.x, _THREADS + 1 - job.outer_cols
    across = pieces(out.shape[1], step)
    top, col = cuda.blockIdx.x // across * _RING_BAND, cuda.blockIdx.x % across * step + lane
    least = constant(out, floor)
    for index in range(len(responses)):
        response = responses[index]
        outer, inner = ring_start(response, valid, job, top, col)
        for row in range(top, min(top + _RING_BAND, out.shape[0])):
            outer, inner = ring_slide(response, valid, job, row, col, outer, inner)
            store(lines, OUTER, lane, outer)
            store(lines, INNER, lane, inner)
            cuda.syncthreads()
            if lane <= _THREADS - GROUP:
                sum_groups(lines, OUTER, lane)
                sum_groups(lines, INNER, lane)
            cuda.syncthreads()
            if lane < step:
                ratio = ring_ratio(response, weight, least, lines, lane, job, row, col)
                add_square(out, job, index, row, col, ratio)
            cuda.syncthreads()


def column_sums(image: Array, height: int) -> Array:
    out = empty(image.shape, image)
    rows, cols = image.shape
    _column_sums(pieces(rows, height) * pieces(cols, _THREADS), image, height, out)
    return out


def row_sums(image: Array, width: int) -> Array | NotImplementedType:
    if width > _WIDEST:
        return NotImplemented
    out = empty(image.shape, image)
    rows, cols = image.shape
    _row_sums(rows * pieces(cols, _THREADS + 1 - width), image, width, out)
    return out


def ring_energy(
    responses: Array,
    valid: Array,
    weight: Array,
    region: Window,
    ring: tuple[Shape, Shape],
    floor: float,
    signed: bool,
) -> Array | NotImplementedType:
    job = plan_ring(region, ring, len(responses), signed)
    if job.outer_cols > _WIDEST:
        return NotImplemented
    out = empty(region.shape, responses)
    blocks = pieces(region.rows, _RING_BAND) * pieces(region.cols, _THREADS + 1 - job.outer_cols)
    _ring_energy(blocks, responses, valid, weight, scalar_like(responses, floor), job, out)
    return out
