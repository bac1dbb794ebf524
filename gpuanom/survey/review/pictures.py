"""The report's pictures of an input with any number of bands: an overview, and chips."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image

from ...detectors.protocol import Scene
from ...tiling.executor import Workers
from ...tiling.runner import Progress, each
from ...tiling.source import Source
from ...window import Shape, Window
from ..deliver.coverage import ALL, NONE, Coverage

CHIP, SHEET = 64, 4  # pixels along a chip, and chips along a sheet of them

_OVERVIEW = 1280
_CHIP_SEPARATIONS = 3.2
_VALUES_AT_ONCE = 1 << 19
_LONGEST_PATCH = 384
_STRETCH = (0.005, 0.998)
_STRETCH_SAMPLES = 1 << 16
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
        planes = pixels[:, *picks][shown_bands(len(pixels))].astype(np.float32)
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


def chip_sheets(
    source: Source, places: np.ndarray, separation: Shape, workers: Workers, progress: Progress
) -> Iterator[bytes]:
    """JPEG sheets of a chip around each ``(row, col)``, in the order given."""
    rows, cols = (max(round(_CHIP_SEPARATIONS * pixels), CHIP // 2) for pixels in separation)
    chips = each(workers, progress, "chips", partial(_chip, source, (rows, cols)), places.tolist())
    while some := list(islice(chips, SHEET * SHEET)):
        size = min(len(some), SHEET) * CHIP, -(-len(some) // SHEET) * CHIP
        sheet = Image.new(some[0].mode, size)
        for index, chip in enumerate(some):
            sheet.paste(chip, (index % SHEET * CHIP, index // SHEET * CHIP))
        yield _jpeg(sheet)


def _chip(source: Source, shape: Shape, place: list[int]) -> Image.Image:
    window = Window(place[0] - shape[0] // 2, place[1] - shape[1] // 2, *shape)
    planes = _stretched(shown_in(source, window, affordable_step(shape)))
    method = Image.Resampling.BOX if min(planes.shape[1:]) > CHIP else Image.Resampling.NEAREST
    return _picture(planes).resize((CHIP, CHIP), method)


def shown_bands(count: int) -> list[int]:
    """Grey, colour, or false colour with the longest wavelength as red."""
    if count > 3:
        return [3 * count // 4, count // 2, count // 4]
    return [0, 1, 2] if count == 3 else [0]


def _stretched(planes: np.ndarray) -> np.ndarray:
    """8-bit planes with the full range of contrast, and black where there is no data."""
    stretched = np.zeros(planes.shape, np.uint8)
    for plane, out in zip(planes, stretched, strict=True):
        known = np.isfinite(plane)
        if len(values := plane[known]):
            ordered = np.sort(values[:: len(values) // _STRETCH_SAMPLES + 1])
            low, high = (float(ordered[int(share * len(ordered))]) for share in _STRETCH)
            shares = (values.astype(np.float64) - low) / (high - low or 1)
            out[known] = 255 * shares.clip(0, 1)
    return stretched


def _picture(planes: np.ndarray) -> Image.Image:
    return Image.merge("L" if len(planes) == 1 else "RGB", [Image.fromarray(x) for x in planes])


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(stream := io.BytesIO(), "JPEG", quality=80)
    return stream.getvalue()
