"""``spectrum.tif``, with a named band for each channel, and its picture."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from rasterio.enums import Resampling

from ..errors import OutputError
from ..tiling.grid import BLOCK
from ..window import Shape, Window
from .gdal import explained, open_dataset
from .georeference import Georeference

_PANEL = 400
_GUTTER = 6
_LEAST_SCALE = 0.1
_BLANK = 255  # the palette index of gutters and missing data
_RAMP = np.array([(10, 5, 40), (110, 30, 120), (225, 85, 70), (250, 190, 50), (255, 255, 200)])


def write_spectrum(
    path: Path,
    shape: Shape,
    place: Georeference,
    names: Sequence[str],
    tags: Mapping[str, object],
    tiles: Iterable[tuple[Window, np.ndarray]],
) -> None:
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "interleave": "band"}
    size = {"count": len(names), "height": shape[0], "width": shape[1]}
    values = {"dtype": "float32", "nodata": np.nan, "sparse_ok": True}
    checksums = {}
    with explained(OutputError, f"cannot write {path.name}"):
        with open_dataset(
            path, "w", driver="GTiff", **size, **layout, **values, **place.profile
        ) as dataset:
            dataset.descriptions = names
            dataset.update_tags(**tags)
            for window, planes in tiles:
                dataset.write(planes, window=window.ranges)
                checksums[window] = _checksum(planes)
        # GDAL can fail to write and say nothing, and a lost block would pass for nodata.
        with open_dataset(path) as dataset:
            for window, checksum in checksums.items():
                if _checksum(dataset.read(window=window.ranges)) != checksum:
                    raise OutputError(
                        f"cannot write {path.name}: it came out incomplete; is the disk full?"
                    )


def _checksum(planes: np.ndarray) -> int:
    return zlib.crc32(np.isnan(planes).tobytes())


def draw_spectrum(raster: Path, path: Path, directions: int) -> None:
    """A PNG with a row of panels for each direction, and a column for each level.

    Brightness is amplitude, on one scale for each level, since levels differ by orders of size.
    """
    with explained(OutputError, f"cannot write {path.name}"):
        with open_dataset(raster) as dataset:
            shape = [max(round(n * _PANEL / max(dataset.shape)), 1) for n in dataset.shape]
            panels = np.array(
                [
                    dataset.read(b, out_shape=tuple(shape), resampling=Resampling.nearest)
                    for b in dataset.indexes
                ]
            )
        panels = np.sqrt(panels.clip(0)).reshape(directions, -1, *shape)
        least = _LEAST_SCALE * _bright(panels)  # an empty level must not show the solver's noise
        for level in panels.swapaxes(0, 1):
            level /= max(_bright(level), least) or 1
        indices = np.nan_to_num(panels.clip(0, 1) * (_BLANK - 1), nan=_BLANK).astype(np.uint8)
        indices = np.pad(indices, [(0, 0)] * 2 + [(_GUTTER // 2,) * 2] * 2, constant_values=_BLANK)
        sheet = np.block([list(row) for row in indices])
        stops = np.linspace(0, _BLANK - 1, len(_RAMP))
        ramp = np.transpose([np.interp(range(_BLANK), stops, x) for x in _RAMP.T]).astype(int)
        size = {"height": sheet.shape[0], "width": sheet.shape[1], "count": 1, "dtype": "uint8"}
        with open_dataset(path, "w", driver="PNG", **size) as picture:
            picture.write(sheet, 1)
            colours = dict(enumerate(map(tuple, ramp.tolist())))
            picture.write_colormap(1, {**colours, _BLANK: (160, 160, 160)})


def _bright(amplitudes: np.ndarray) -> float:
    positive = amplitudes[amplitudes > 0]
    return float(np.percentile(positive, 99)) if positive.size else 0.0
