"""The report's pictures of an input with any number of bands: an overview, and chips."""

from __future__ import annotations

import io
import math

import numpy as np
from isal import isal_zlib
from PIL import Image

from ...contacts.patches import Lattice
from ...core.window import Shape, Window
from ...detectors.protocol import Scene
from .coverage import ALL, NONE, Coverage

CHIP = 64  # pixels along a chip
SHEET = 4  # chips along a sheet of them
CHIPS_TO_A_SHEET = SHEET * SHEET
MAX_CHIPS = 10_000  # of the strongest contacts

_CHIP_SEPARATIONS = 3.2
_STRETCH = (0.005, 0.998)
_STRETCH_SAMPLES = 1 << 14
_HATCH, _HATCH_GROUND = (214, 72, 160), (58, 36, 58)


class Overview:
    def __init__(self, scene: Scene) -> None:
        self._lattice, self._shape = Lattice.over(scene), scene.shape
        self._samples = self._lattice.blank(Window.whole(scene.shape))

    def add(self, window: Window, samples: np.ndarray) -> None:
        """Threads may add different windows at once."""
        part = self._samples[:, *self._lattice.points(window).slices]
        part[...] = samples.reshape(part.shape)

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


def chip_shape(separation: Shape) -> Shape:
    """The patch around a contact that its chip shows."""
    rows, cols = (max(round(_CHIP_SEPARATIONS * pixels), CHIP // 2) for pixels in separation)
    return rows, cols


class ChipSheets:
    """Turns patches into chips, and gathers those into JPEG sheets."""

    def __init__(self) -> None:
        self._sheets: list[bytes] = []
        self._chips: list[np.ndarray] = []

    def add(self, patches: np.ndarray) -> None:
        """`patches` is ``(some, planes, rows, cols)``, NaN where not valid."""
        for chip in _stretched(patches) if len(patches) else ():
            self._chips.append(chip)
            if len(self._chips) == CHIPS_TO_A_SHEET:
                self._sheets.append(_sheet(self._chips))
                self._chips = []

    def jpegs(self) -> list[bytes]:
        return [*self._sheets, _sheet(self._chips)] if self._chips else self._sheets


def _sheet(chips: list[np.ndarray]) -> bytes:
    planes, rows, cols = chips[0].shape
    down = math.ceil(len(chips) / SHEET)
    across = min(len(chips), SHEET)
    sheet = np.zeros((planes, down, rows, across, cols), np.uint8)
    for index, chip in enumerate(chips):
        sheet[:, index // SHEET, :, index % SHEET] = chip
    # Neither method reaches beyond a pixel's own area, so no chip bleeds into the next.
    method = Image.Resampling.BOX if min(rows, cols) > CHIP else Image.Resampling.NEAREST
    picture = _picture(sheet.reshape(planes, down * rows, across * cols))
    return _jpeg(picture.resize((across * CHIP, down * CHIP), method))


def _stretched(planes: np.ndarray) -> np.ndarray:
    """8-bit planes, each with the full range of contrast, and black where there is no data."""
    flat = planes.reshape(-1, planes.shape[-2] * planes.shape[-1])
    sample = flat[:, :: flat.shape[1] // _STRETCH_SAMPLES + 1]
    if 8 * np.count_nonzero(finite := np.isfinite(sample)) < sample.size:
        finite = np.isfinite(sample := flat)  # the sample could miss a thin swath
    counts = finite.sum(axis=1, dtype=np.int32)
    ordered = np.sort(sample if finite.all() else np.where(finite, sample, np.inf))
    ends = np.take_along_axis(ordered, np.outer(counts, _STRETCH).astype(int), axis=1)
    low, high = np.where(counts, ends.T, 0)[..., None]
    halves = np.fmax(np.minimum(flat, high), low) / 2  # a whole difference may overflow
    halves -= low / 2
    halves /= np.where(high / 2 > low / 2, high / 2 - low / 2, 1)
    halves *= 255
    return np.reshape(halves.astype(np.uint8), planes.shape)


def _picture(planes: np.ndarray) -> Image.Image:
    bands = [Image.fromarray(plane) for plane in planes]
    return bands[0] if len(bands) == 1 else Image.merge("RGB", bands)


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(stream := io.BytesIO(), "JPEG", quality=80)
    return stream.getvalue()
