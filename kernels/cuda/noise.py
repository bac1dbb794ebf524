"""Counter-based noise on a GPU: a thread for each pixel."""

from __future__ import annotations

from ...arrays import Array, empty
from ...window import Window
from ..lanes import Plane, store
from ..noise import Job, mixed, uniform_of
from .target import cuda, kernel, pieces, scalar_like

_THREADS = 256


@kernel(block=(_THREADS, 1))
def _uniform_noise(out: Plane, job: Job, shift: float, span: float) -> None:
    across = pieces(out.shape[1], _THREADS)
    row, col = cuda.blockIdx.x // across, cuda.blockIdx.x % across * _THREADS + cuda.threadIdx.x
    if col < out.shape[1]:
        counters = mixed(job.top + row) + mixed(job.left + col)
        store(out, row, col, uniform_of(out, counters, shift, span))


def uniform_noise(
    like: Array, window: Window, key: tuple[int, int], shift: float, span: float
) -> Array:
    out, job = empty(window.shape, like), Job(window.top + key[0], window.left + key[1])
    blocks = window.rows * pieces(window.cols, _THREADS)
    _uniform_noise(blocks, out, job, scalar_like(out, shift), scalar_like(out, span))
    return out
