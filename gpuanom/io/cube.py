"""An array in a file that GDAL reads slowly or not at all, as a source of tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..detectors.protocol import Scene
from ..errors import GpuanomError, InputError
from ..limits import check_block, check_scene
from ..tiling.bands import live_bands, some_bands
from ..window import Window
from .georeference import Georeference
from .nodata import present, unmarked
from .protocol import FileSource
from .reading import Reading

BAND, ROW, COL = 0, 1, 2


@dataclass(frozen=True)
class Cube:
    """What a reader finds in a file. Lists and arrays have an entry for each band."""

    array: Any  # it has a shape and a dtype, and gives a NumPy array when sliced
    axes: tuple[int, ...]  # the meaning of each of its axes; BAND may be absent
    chunks: tuple[int, ...] | None = None  # if it is not stored in C order
    georeference: Georeference = Georeference(None, None)  # noqa: RUF009 (it is frozen)
    good: Sequence[bool] | None = None
    wavelengths: np.ndarray | None = None  # in nanometres
    nodata: float | None = None
    scaling: np.ndarray | None = None  # gains, then offsets
    colour: Sequence[int] | None = None  # the red, green and blue bands, counted from 1
    files: tuple[str, ...] = ()  # if there are more than the one that was named
    close: Callable[[], None] = lambda: None


class CubeSource(FileSource):
    def __init__(self, name: str, cube: Cube, reading: Reading) -> None:
        self.name, self.georeference, self._cube = name, cube.georeference, cube
        self.encoding = ""  # all of it is in `files`
        self._marks = {cube.nodata, reading.nodata}
        self._scaling = None if reading.raw else cube.scaling
        try:
            self._describe(cube, reading)
        except BaseException:
            self.close()
            raise

    @property
    def files(self) -> list[str]:
        return list(self._cube.files or [self.name])

    def close(self) -> None:
        self._cube.close()

    def read(self, window: Window) -> tuple[np.ndarray, list[np.ndarray]]:
        pixels = self._stored(window)
        masks = [np.asarray(mask.all(axis=0)) for mask in unmarked(pixels, self._marks)]
        if self._scaling is not None:
            precision = np.result_type(pixels, np.float32)
            gain, offset = self._scaling[:, np.array(self.bands) - 1, None, None]
            with np.errstate(over="ignore", invalid="ignore"):
                pixels = pixels * gain.astype(precision)
                pixels += offset.astype(precision)
        return pixels, masks

    def band(self, index: int) -> CubeSource:
        """A view whose `read` gives just one of the bands in use."""
        single = copy(self)
        single.bands = [self.bands[index]]
        return single

    def _stored(self, window: Window) -> np.ndarray:
        """``(bands, rows, cols)``, still interleaved in memory as it is in the file."""
        axes, first = self._cube.axes, min(self.bands)
        wanted = slice(first - 1, max(self.bands)), *window.slices
        with unreadable(OSError, ValueError):
            stored = np.asarray(self._cube.array[tuple(wanted[axis] for axis in axes)])
        pixels = stored.transpose(np.argsort(axes))
        pixels = pixels if BAND in axes else pixels[None]
        return np.asarray(some_bands(pixels, [band - first for band in self.bands]))

    def _present(self, window: Window) -> np.ndarray:
        return present(self._stored(window), self._marks)

    def _describe(self, cube: Cube, reading: Reading) -> None:
        shape = cube.array.shape
        if np.dtype(cube.array.dtype).kind not in "biuf":
            raise InputError(f"bands must hold real numbers, not {cube.array.dtype}")
        if min(shape) < 1:
            raise InputError(f"holds an array of shape {shape}, which has no pixels")
        length = {BAND: 1, **dict(zip(cube.axes, shape, strict=True))}
        count, size = length[BAND], (length[ROW], length[COL])
        check_scene(size, count)
        check_block(math.prod(cube.chunks or ()) * np.dtype(cube.array.dtype).itemsize)
        good = [band for band in range(1, count + 1) if cube.good is None or cube.good[band - 1]]
        colours = sorted(cube.colour or ())
        usual = cube.colour if cube.colour and colours == good else good
        self.bands = reading.choose(count, usual, cube.wavelengths)
        is_colour = sorted(self.bands) == colours and count == 3
        if not is_colour:
            self.bands = [self.bands[i] for i in live_bands(self._present, size, len(self.bands))]
        if cube.chunks is None:  # whole lines are the cheapest to read
            block = (1, size[1]) if cube.axes.index(ROW) < cube.axes.index(COL) else (size[0], 1)
        else:
            block = cube.chunks[cube.axes.index(ROW)], cube.chunks[cube.axes.index(COL)]
        self.scene = Scene(size, len(self.bands), is_colour, block)
        known = cube.wavelengths
        self.wavelengths = None if known is None else known[np.array(self.bands) - 1]


@contextmanager
def unreadable(*kinds: type[Exception]) -> Iterator[None]:
    """Raise a library's errors of these kinds as `InputError`."""
    try:
        yield
    except GpuanomError:
        raise
    except kinds as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"cannot be read: {cause or type(error).__name__}") from error
