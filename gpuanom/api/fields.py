"""A 2-D array as the estimators read it: a tile at a time, with NaN for what they leave out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from ..arrays import Array, cut
from ..backend import Backend, select
from ..checks import tile_side
from ..cleaning import Scaling
from ..errors import InputError
from ..inputs.arrays import ArraySource, as_array
from ..inputs.reading import Reading
from ..labelled import aligned
from ..ops.cleaning import standardised, without_flats
from ..ops.sampling import LEAST_SAMPLE, lattice_sample, sample_stride
from ..threads import thread_count
from ..tiling.executor import threads
from ..window import Shape, Window
from .inputs import floating

Result = TypeVar("Result")

_TILE = {False: 512, True: 4096}  # on a CPU, and on a GPU
_FLAT = 5  # the side of a square of equal values that no random field has
_THINNING = 8  # the sample sets only the units, so it can be smaller than a detector's


class Field:
    """Unlike a detector's tiles, these keep float64."""

    def __init__(
        self, x: Array, mask: Array, tile_size: int | None, backend: str | Backend, jobs: int | None
    ) -> None:
        x, mask = as_array(x, "the field"), aligned(mask, "mask", x)
        if len(x.shape) != 2:
            raise InputError(f"the field must have 2 axes, not shape {tuple(x.shape)}")
        self.backend = select(backend, near=x)
        self._source, self._whole = (
            ArraySource(x, mask, reading=Reading(raw=True)),
            Window.whole(x.shape),
        )
        side = tile_side(tile_size, _TILE[self.backend.on_gpu])
        rows, cols = (math.ceil(length / math.ceil(length / side)) for length in self._whole.shape)
        self._cores = list(self._whole.split((rows, cols)))
        self._workers = 1 if self.backend.on_gpu else min(thread_count(jobs), len(self._cores))
        self._held: Array | None = None  # the only tile, if there is just one

    def sample(self) -> np.ndarray:
        """Usable values on a lattice, in float64."""

        def take(core: Window, stride: int) -> np.ndarray:
            return lattice_sample(cut(*self._usable(core)), core, stride)

        for stride in sample_stride(_THINNING * self._whole.size), 1:
            sample = np.concatenate(list(self._map(partial(take, stride=stride))), dtype=np.float64)
            if len(sample) >= LEAST_SAMPLE:
                break
        return sample

    def total(
        self, measure: Callable[[Array], np.ndarray], margin: Shape, scaling: Scaling
    ) -> np.ndarray:
        """The sum of `measure` over the tiles, each scaled and with a `margin` of neighbours."""

        def task(core: Window) -> np.ndarray:
            return measure(standardised(*self._usable(core.grown(margin)), scaling, self.backend))

        return np.asarray(sum(self._map(task)))

    def _map(self, task: Callable[[Window], Result]) -> Iterator[Result]:
        def on_the_device(core: Window) -> Result:
            with self.backend.active():
                return task(core)

        with threads(self._workers) as pool:
            yield from pool.map(on_the_device, self._cores)

    def _usable(self, window: Window) -> tuple[Array, Window]:
        """A plane with NaN for the values that are masked or flat, and where `window` is in it."""
        if self._held is not None:
            return self._held, window
        backend, around = self.backend, window.grown((_FLAT - 1, _FLAT - 1)).clipped(self._whole)
        pixels, masks = self._source.read(around)
        plane = floating(pixels[0, ...], "the field", backend)
        for mask in masks:
            plane = backend.xp.where(backend.upload(mask), plane, math.nan)
        plane = without_flats(plane, _FLAT, backend)
        if len(self._cores) == 1:
            self._held = plane
        return plane, window.within(around)
