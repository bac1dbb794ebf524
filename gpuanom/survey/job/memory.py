"""Keeping a run within its memory: sizes of tiles, the number of threads, and GDAL's cache."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...detectors.protocol import Detector, Scene
from ...errors import OptionError
from ...quantities import parse_quantity
from ...tiling.grid import BLOCK, Grid
from ...window import Shape

MB = 1 << 20
LEAST_CACHE = 16 * MB  # GDAL's own default grows to 5% of the machine's memory
PROGRAM = 400 * MB  # Python, the libraries, the kernels, and the longest contact list
LEAST_FOR_A_THREAD = 24 * MB  # for fitting, overviews and contacts, however small the tiles

_DEFAULT, _DEFAULT_FOR_A_THREAD = 1024 * MB, 384 * MB
_RESULT_BYTES = 20  # a pixel's score: on the host, in its block, and twice in the queue
_INDEX_BYTES = 400  # for each block of the scores
_SMALLEST_SIDE = 16
_BYTES_IN = {
    spelling: size
    for size, spellings in {
        1: "b byte",
        10**3: "k kb kilobyte",
        10**6: "m mb meg megabyte",
        10**9: "g gb gig gigabyte",
        10**12: "t tb terabyte",
        2**10: "ki kib kibibyte",
        2**20: "mi mib mebibyte",
        2**30: "gi gib gibibyte",
        2**40: "ti tib tebibyte",
    }.items()
    for spelling in spellings.split()
} | {"": 1}


def parse_size(size: int | str) -> int:
    """Bytes, from a number or from text such as ``512M``, ``1.5 GB`` or ``2GiB``."""
    amount = parse_quantity(str(size), _BYTES_IN)
    if amount is None:
        raise OptionError(f"give the memory as a size such as 800MB or 4GB, not {size!r}")
    if amount < (least := PROGRAM + LEAST_CACHE + LEAST_FOR_A_THREAD):
        raise OptionError(f"--max-memory must be at least {in_words(least)}, not {size}")
    return int(amount)


def default_limit(threads: int) -> int:
    return _DEFAULT + threads * _DEFAULT_FOR_A_THREAD


def in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"


def in_source_pixels(distance: Shape, detector: Detector, scene: Scene) -> Shape:
    down, across = np.multiply(distance, scene.shape) / detector.view.shape
    return max(round(down), 1), max(round(across), 1)


@dataclass(frozen=True)
class Appetite:
    """The memory that one raster takes, for any grid."""

    scene: Scene
    detector: Detector
    strips: Callable[[int], int]  # the cache that keeps this many rows decoded
    on_gpu: bool

    def cache(self, grid: Grid) -> int:
        halo = in_source_pixels(self.detector.halo, self.detector, self.scene)
        rows = max(grid.tile[0], self._block) + 2 * halo[0]
        return LEAST_CACHE + self.strips(min(rows, self.scene.shape[0]))

    @property
    def _block(self) -> int:
        return in_source_pixels((self.detector.block, 1), self.detector, self.scene)[0]

    def of_a_thread(self, tile: Shape) -> int:
        shape, view = np.array(self.scene.shape), np.array(self.detector.view.shape)
        core = np.minimum(tile, shape)
        viewed = np.minimum(core * view / shape + 2 * np.array(self.detector.halo), view).prod()
        # On a GPU, the host holds only what was read.
        working = viewed * (10 * self.scene.bands if self.on_gpu else self.detector.bytes_per_pixel)
        if (side := self.detector.block) > 1 and not self.on_gpu:  # it works on one at a time
            one = np.minimum(side + 2 * np.array(self.detector.halo), view).prod()
            working = one * self.detector.bytes_per_pixel + viewed * 10 * self.scene.bands
        if (view != shape).any():
            working += core.prod() * (16 + 8 * self.scene.bands)
        return int(max(working + core.prod() * _RESULT_BYTES, LEAST_FOR_A_THREAD))

    def peak(self, grid: Grid) -> int:
        index = math.prod(self.scene.shape) // BLOCK**2 * _INDEX_BYTES
        return PROGRAM + index + self.cache(grid) + grid.threads * self.of_a_thread(grid.tile)

    def within(self, grid: Grid, limit: int, keep_tile: bool) -> Grid:
        """The grid nearest to `grid` that fits, or else the smallest.

        Tiles shrink to a block before threads are given up, since below that most work is halo.
        """
        while self.peak(grid) > limit:
            side = max(_SMALLEST_SIDE if grid.threads == 1 else BLOCK, self._block)
            if max(grid.tile) > side and not keep_tile:
                grid = replace(grid, tile=_halved(grid.tile))
            elif grid.threads > 1:
                grid = replace(grid, threads=grid.threads - 1)
            else:
                break
        return grid


def _halved(tile: Shape) -> Shape:
    longer = max(tile)
    half = -(-longer // (2 * BLOCK)) * BLOCK if longer > BLOCK else longer // 2
    return (half, tile[1]) if tile[0] == longer else (tile[0], half)
