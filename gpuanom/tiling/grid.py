"""How large tiles are, and how many are worked on at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral

from ..backend import Backend
from ..detectors.protocol import Detector, Scene
from ..errors import OptionError
from ..threads import thread_count
from ..window import Shape

BLOCK = 256  # default tiles are whole blocks of the score raster

_CPU_SIDE = 512  # smaller tiles repeat too much halo, and larger ones leave the cache
_GPU_SIDE = 2048
_LARGEST_SIDE = 4096
_TILE_BYTES = {False: 1 << 28, True: 1 << 29}  # on a CPU, and on a GPU
_THREADS_FOR_A_GPU = (2, 6)  # least and most; the others decode and encode while one computes


@dataclass(frozen=True)
class Grid:
    tile: Shape  # in source pixels
    threads: int


def plan_grid(
    scene: Scene,
    detector: Detector,
    backend: Backend,
    tile_size: int | None,
    jobs: int | None,
    devices: int = 1,
) -> Grid:
    if tile_size is None and detector.block > 1:
        rows, cols = map(_side_in_blocks, scene.shape, detector.view.shape, [detector.block] * 2)
    elif tile_size is None:
        affordable = math.isqrt(_TILE_BYTES[backend.on_gpu] // detector.bytes_per_pixel)
        side = min(_GPU_SIDE if backend.on_gpu else _CPU_SIDE, affordable)
        rows, cols = (
            _even_side(length, min(side * length / viewed, _LARGEST_SIDE))
            for length, viewed in zip(scene.shape, detector.view.shape, strict=True)
        )
        if scene.is_cube and scene.block[1] >= scene.shape[1] <= _LARGEST_SIDE:  # stored by rows
            cols = scene.shape[1]
            rows = _even_side(scene.shape[0], max(side**2 / cols, 64))
    elif isinstance(tile_size, Integral) and tile_size >= 1:
        rows = cols = int(tile_size)
    else:
        raise OptionError(f"tile_size must be a whole number of pixels, not {tile_size!r}")
    threads = thread_count(jobs)
    if backend.on_gpu and jobs is None:
        least, most = _THREADS_FOR_A_GPU
        threads = min(max(threads, least * devices), most * devices)
    tiles = math.ceil(scene.shape[0] / rows) * math.ceil(scene.shape[1] / cols)
    return Grid((rows, cols), min(threads, tiles))


def _side_in_blocks(length: int, viewed: int, block: int) -> int:
    """One block. Resampled tiles must cut blocks and repeat their work, so they span several."""
    wanted = min(4 * block * length / viewed, _LARGEST_SIDE)
    return block if length == viewed else _even_side(length, wanted)


def _even_side(length: int, wanted: float) -> int:
    """About `wanted`, but with no sliver left over at the end."""
    side = length / math.ceil(length / wanted)
    unit = BLOCK if wanted >= BLOCK else 16
    return math.ceil(side / unit) * unit
