"""The report's pictures of an input with any number of bands: an overview, and chips."""

from __future__ import annotations

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
from isal import isal_zlib
from PIL import Image

from ...detectors.protocol import Scene
from ...tiling.executor import Workers
from ...tiling.runner import Progress, each
from ...tiling.source import Source
from ...window import Shape, Window
from ..deliver.coverage import ALL, NONE, Coverage
from ..samples import Lattice, Places, affordable_step, batches, patches

CHIP, SHEET = 64, 4  # pixels along a chip, and chips along a sheet of them

_CHIP_SEPARATIONS = 3.2
_STRETCH = (0.005, 0.998)
_STRETCH_SAMPLES = 1 << 14
_HATCH, _HATCH_GROUND = (214, 72, 160), (58, 36, 58)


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


def chip_sheets(
    source: Source, groups: list[Places], separation: Shape, workers: Workers, progress: Progress
) -> Iterator[bytes]:
    """JPEG sheets of a chip around each place, in the order given."""
    rows, cols = (max(round(_CHIP_SEPARATIONS * pixels), CHIP // 2) for pixels in separation)
    task = partial(_chips, source, (rows, cols))
    chips = chain.from_iterable(each(workers, progress, "chips", task, groups))
    for some in batches(chips, SHEET * SHEET):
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
