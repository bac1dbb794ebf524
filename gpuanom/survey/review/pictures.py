"""The report's pictures of an input with any number of bands: an overview, and chips."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL import Image

from ...detectors.protocol import Scene
from ...tiling.executor import Workers
from ...tiling.grid import BLOCK
from ...tiling.runner import Progress, each
from ...tiling.source import Source
from ...window import Shape, Window
from ..deliver.coverage import ALL, NONE, Coverage

Places = list[list[int]]  # the row and column of each

CHIP, SHEET = 64, 4  # pixels along a chip, and chips along a sheet of them

_OVERVIEW = 1280
_CHIP_SEPARATIONS = 3.2
_VALUES_AT_ONCE = 1 << 19
_PLACES_AT_ONCE = 256
_LONGEST_PATCH = 384
_STRETCH = (0.005, 0.998)
_STRETCH_SAMPLES = 1 << 14
_HATCH, _HATCH_GROUND = (214, 72, 160), (58, 36, 58)


@dataclass(frozen=True)
class Lattice:
    """Every `step`-th pixel of a scene, down and across."""

    step: int
    planes: int

    @classmethod
    def over(cls, scene: Scene) -> Lattice:
        return cls(-(-max(scene.shape) // _OVERVIEW), len(shown_bands(scene.bands)))

    def points(self, window: Window) -> Window:
        """The points that lie in `window`, counted in points."""
        top, left, bottom, right = (
            -(-edge // self.step) for edge in (window.top, window.left, window.bottom, window.right)
        )
        return Window(top, left, bottom - top, right - left)

    def picks(self, part: Window, window: Window) -> tuple[slice, slice]:
        """What takes the points in `part` out of the pixels of `window`."""
        local = part.within(window)
        return (
            slice(local.top + -part.top % self.step, local.bottom, self.step),
            slice(local.left + -part.left % self.step, local.right, self.step),
        )

    def blank(self, window: Window) -> np.ndarray:
        return np.full((self.planes, *self.points(window).shape), np.nan, np.float32)


class Overview:
    def __init__(self, scene: Scene) -> None:
        self._lattice, self._shape = Lattice.over(scene), scene.shape
        self._samples = self._lattice.blank(Window.whole(scene.shape))

    def add(self, window: Window, samples: bytes) -> None:
        part = self._samples[:, *self._lattice.points(window).slices]
        part[...] = np.frombuffer(samples, "<f4").reshape(part.shape)

    def fingerprint(self) -> str:
        """What tells this input from others of its size, wherever it is moved to."""
        return (
            f"{isal_zlib.crc32(self._samples.data):08x}{isal_zlib.adler32(self._samples.data):08x}"
        )

    def jpeg(self, coverage: Coverage) -> bytes:
        """The image, blanked where nothing was searched, and hatched wherever a pixel was not."""
        step, shape = self._lattice.step, self._samples.shape[1:]
        rows, cols = (np.r_[:length:step, length - 1] for length in self._shape)
        searched = coverage.between(rows, cols)
        picture = _picture(_stretched(self._samples))
        if (searched != ALL).any():
            period = max(max(shape) // 80, 4)
            stripe = np.arange(sum(shape)) % period < period / 4
            stripes = np.lib.stride_tricks.sliding_window_view(stripe, shape[1])[: shape[0]]
            picture = picture.convert("RGB")
            picture.paste(_HATCH_GROUND, mask=Image.fromarray(searched == NONE))
            picture.paste(_HATCH, mask=Image.fromarray(stripes & (searched != ALL)))
        return _jpeg(picture)


def shown(pixels: np.ndarray, masks: list[np.ndarray], picks: tuple[slice, slice]) -> np.ndarray:
    """One or three planes of what a source has read, with NaN where it is not valid."""
    with np.errstate(over="ignore"):
        planes = pixels[:, *picks][shown_bands(len(pixels))].astype(np.float32, copy=False)
    for mask in masks:
        np.copyto(planes, np.nan, where=~mask[picks])
    return planes


def shown_in(source: Source, window: Window, step: int = 1) -> np.ndarray:
    """`shown` for every `step`-th pixel of any window, with NaN beyond the raster."""
    lattice, local = Lattice(step, len(shown_bands(source.scene.bands))), window.within(window)
    planes, inside = lattice.blank(local), window.clipped(Window.whole(source.scene.shape))
    rows = max(_VALUES_AT_ONCE // (inside.cols * source.scene.bands), 1)
    for strip in inside.split((rows, inside.cols)):
        part = strip.within(window)
        seen = shown(*source.read(strip), lattice.picks(part, part))
        planes[:, *lattice.points(part).slices] = seen
    return planes


def affordable_step(shape: Shape) -> int:
    """The step for `shown_in` that keeps the surroundings of a large target small in memory."""
    return -(-max(shape) // _LONGEST_PATCH)


def by_block(contacts: np.ndarray) -> tuple[np.ndarray, list[Places]]:
    """An order that decodes each block once, and the places in that order, grouped by block."""
    order = np.lexsort((contacts["col"], contacts["row"] // BLOCK))
    places = np.column_stack([contacts["row"], contacts["col"]])[order].tolist()
    groups = groupby(places, lambda place: (place[0] // BLOCK, place[1] // BLOCK))
    return order, [some for _, group in groups for some in _batches(group, _PLACES_AT_ONCE)]


def patches(source: Source, places: Places, shape: Shape, step: int = 1) -> Iterator[np.ndarray]:
    """What is shown around each of some nearby places; small patches come from one read."""
    windows = [Window(row - shape[0] // 2, col - shape[1] // 2, *shape) for row, col in places]
    if step > 1 or max(shape) > 2 * BLOCK:
        yield from (shown_in(source, window, step) for window in windows)
        return
    around = Window.around(windows)
    planes = shown_in(source, around)
    yield from (planes[:, *window.within(around).slices] for window in windows)


def chip_sheets(
    source: Source, groups: list[Places], separation: Shape, workers: Workers, progress: Progress
) -> Iterator[bytes]:
    """JPEG sheets of a chip around each place, in the order given."""
    rows, cols = (max(round(_CHIP_SEPARATIONS * pixels), CHIP // 2) for pixels in separation)
    task = partial(_chips, source, (rows, cols))
    chips = chain.from_iterable(each(workers, progress, "chips", task, groups))
    for some in _batches(chips, SHEET * SHEET):
        size = min(len(some), SHEET) * CHIP, -(-len(some) // SHEET) * CHIP
        sheet = Image.new(some[0].mode, size)
        for index, chip in enumerate(some):
            sheet.paste(chip, (index % SHEET * CHIP, index // SHEET * CHIP))
        yield _jpeg(sheet)


def _chips(source: Source, shape: Shape, places: Places) -> list[Image.Image]:
    method = Image.Resampling.BOX if min(shape) > CHIP else Image.Resampling.NEAREST
    return [
        _picture(_stretched(patch)).resize((CHIP, CHIP), method)
        for patch in patches(source, places, shape, affordable_step(shape))
    ]


def _batches(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    while some := list(islice(items, size)):
        yield some


def shown_bands(count: int) -> list[int]:
    """Grey, colour, or false colour with the longest wavelength as red."""
    if count > 3:
        return [3 * count // 4, count // 2, count // 4]
    return [0, 1, 2] if count == 3 else [0]


def _stretched(planes: np.ndarray) -> np.ndarray:
    """8-bit planes with the full range of contrast, and black where there is no data."""
    stretched = np.zeros(planes.shape, np.uint8)
    for plane, out in zip(planes, stretched, strict=True):
        sample = plane.ravel()[:: plane.size // _STRETCH_SAMPLES + 1]
        if 8 * np.count_nonzero(np.isfinite(sample)) < len(sample):  # it could miss a thin swath
            sample = plane
        if len(ordered := np.sort(sample[np.isfinite(sample)])):
            low, high = (ordered[int(share * len(ordered))] for share in _STRETCH)
            halves = np.fmax(np.minimum(plane, high), low) / 2  # a whole difference may overflow
            halves -= low / 2
            halves /= high / 2 - low / 2 or 1
            np.multiply(halves, 255, out=out, casting="unsafe")
    return stretched


def _picture(planes: np.ndarray) -> Image.Image:
    bands = [Image.fromarray(plane) for plane in planes]
    return bands[0] if len(bands) == 1 else Image.merge("RGB", bands)


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(stream := io.BytesIO(), "JPEG", quality=80)
    return stream.getvalue()
