"""A 2-D array as the estimators read it: a tile at a time, with NaN for what they leave out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from ..backend import Backend, select
from ..core.arrays import Array, clip, cut, only, to_host
from ..core.checks import tile_side
from ..core.cleaning import Scaling
from ..core.threads import thread_count
from ..core.window import Shape, Window
from ..errors import InputError
from ..inputs.arrays import ArraySource, as_array
from ..inputs.reading import Reading
from ..ops.cleaning import standardised, without_flats
from ..ops.evenness import UsualLevel
from ..ops.sampling import LEAST_SAMPLE, lattice_sample, sample_stride
from ..tiling.runner import over_tiles
from .dimensions import spread_over
from .inputs import floating

Result = TypeVar("Result")

_TILE = {False: 512, True: 4096}  # on a CPU, and on a GPU
_FLAT = 5  # the side of a square of equal values that no random field has
_THINNING = 8  # the sample sets only the units, so it can be smaller than a detector's
_WINDOWS = 96  # that show whether the field is even
_WINDOW = 27
# Sides of windows, and the factor by which the level in one varies by chance. The small ones see
# narrow calm stripes, and the large ones mild calm.
_EVENNESS = (9, 2.2), (27, 1.22)
_MAX_SIZE = 4  # times the typical size; larger values count as this, in a level
_MIN_EVEN_SHARE = 0.05


class Field:
    """Unlike a detector's tiles, these keep float64."""

    def __init__(
        self, x: Array, mask: Array, tile_size: int | None, backend: str | Backend, jobs: int | None
    ) -> None:
        x, mask = as_array(x, "the field"), spread_over(mask, "mask", x)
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
        self._jobs = 1 if self.backend.on_gpu else thread_count(jobs)
        self._held: Array | None = None  # the only tile, if there is just one
        self._usual_levels: tuple[UsualLevel, ...] = ()
        self._max_size = math.inf

    def leave_out_uneven_areas(self, typical_size: float) -> bool:
        """Leave out the areas that are much calmer or rougher than the rest, if there are any."""
        self._max_size = _MAX_SIZE * typical_size
        sizes = self._sizes_in_windows()
        for side, tolerance in _EVENNESS:
            usual = UsualLevel.if_uneven(_levels(sizes, side), side, tolerance)
            if usual is None:
                continue
            before = self._usual_levels
            self._use_levels((*before, usual))
            left = self._sizes_in_windows()
            if np.isfinite(left).sum() >= _MIN_EVEN_SHARE * np.isfinite(sizes).sum():
                sizes = left
            else:  # the level varies everywhere, so no part has a better claim than the whole
                self._use_levels(before)
        return bool(self._usual_levels)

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

    def _use_levels(self, levels: tuple[UsualLevel, ...]) -> None:
        self._usual_levels = levels
        self._held = None

    def _sizes_in_windows(self) -> np.ndarray:
        """(count, side, side): the capped sizes of the values in windows all over the field."""
        corners = _scattered_corners(self._whole.shape)

        def take(core: Window) -> np.ndarray:
            own = corners[((corners >= core[:2]) & (corners < (core.bottom, core.right))).all(1)]
            if not len(own):
                return np.empty((0, _WINDOW, _WINDOW), np.float32)
            wanted = core.grown((_WINDOW, _WINDOW))
            plane, place = self._usable(wanted)
            places = (own - wanted[:2] + place[:2]).tolist()
            windows = [plane[top : top + _WINDOW, left : left + _WINDOW] for top, left in places]
            return to_host(self._sizes(self.backend.xp.stack(windows)))

        return np.concatenate(list(self._map(take)))

    def _sizes(self, values: Array) -> Array:
        """The size of each value, from 0 to 1."""
        return clip(self.backend.xp.abs(values) / self._max_size, None, 1.0)

    def _map(self, task: Callable[[Window], Result]) -> Iterator[Result]:
        return over_tiles(task, self._cores, self.backend, self._jobs)

    def _usable(self, window: Window) -> tuple[Array, Window]:
        """A plane with NaN for the values that are left out, and where `window` is in it."""
        if self._held is not None:
            return self._held, window
        backend = self.backend
        reach = _FLAT - 1 + sum(usual.reach for usual in self._usual_levels)
        around = window.grown((reach, reach)).clipped(self._whole)
        pixels, masks = self._source.read(around)
        plane = floating(pixels[0, ...], "the field", backend)
        for mask in masks:
            plane = backend.xp.where(backend.upload(mask), plane, math.nan)
        plane = without_flats(plane, _FLAT, backend)
        for usual in self._usual_levels:
            plane = backend.xp.where(usual.uneven(self._sizes(plane), backend), math.nan, plane)
        if len(self._cores) == 1 and around == self._whole:  # a tile can be split
            self._held = plane
        return plane, window.within(around)


def _scattered_corners(shape: Shape) -> np.ndarray:
    """(count, 2): the corners of windows that cover a field evenly, and share no row or column."""
    room = np.subtract(shape, _WINDOW - 1)
    count = min(_WINDOWS, math.prod(shape) // _WINDOW**2) if room.min() > 0 else 0
    steps = np.arange(count) + 0.5
    shares = np.column_stack([steps / max(count, 1), steps * (5**0.5 - 1) / 2 % 1])
    return np.asarray((shares * room).astype(np.intp))


def _levels(sizes: np.ndarray, side: int) -> np.ndarray:
    """The mean of each square of this side in some windows, if most of the square is present."""
    present = np.isfinite(sizes)
    # Multiplying by this on both sides sums the squares.
    grouping = np.repeat(np.eye(_WINDOW // side, dtype=sizes.dtype), side, axis=1)
    totals = grouping @ only(sizes, present) @ grouping.T
    counts = grouping @ present.astype(sizes.dtype) @ grouping.T
    enough = counts >= 0.75 * side**2
    return np.asarray(totals[enough] / counts[enough])
