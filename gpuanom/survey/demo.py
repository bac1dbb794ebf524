"""A small simulated survey, searched and checked against its truth."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.transform import from_origin
from scipy.ndimage import gaussian_filter

from ..io.gdal import open_dataset
from ..io.picture import write_picture
from .batch import Observer, detect
from .folder import publishing

SEABED, PICTURE = "seabed.tif", "demo.png"

_SHAPE = (768, 1280)
_PIXEL_METRES = 0.1
_SWATH = 384  # columns that one survey line covers
_TARGETS = (3, 6)  # cells down and across, with one target in each
_HIT_PIXELS = 8


@dataclass(frozen=True)
class Outcome:
    targets: int
    found: int
    false_alarms: int
    picture: Path
    results: Path


def run_demo(output: Path, backend: str, overwrite: bool, observer: Observer) -> Outcome:
    image, targets = _simulate(np.random.default_rng(7))
    with publishing(output, [SEABED], overwrite) as private:
        place = {"crs": "EPSG:32629", "transform": from_origin(5e5, 4.25e6, *[_PIXEL_METRES] * 2)}
        band = {"count": 1, "dtype": "uint8", "nodata": 0, "height": _SHAPE[0], "width": _SHAPE[1]}
        with open_dataset(private / SEABED, "w", driver="GTiff", **band, **place) as dataset:
            dataset.write(image, 1)
    (result,) = detect(
        output / SEABED, output, backend=backend, overwrite=overwrite, observer=observer
    )

    contacts = np.column_stack([result.contacts.row, result.contacts.col])
    hits = np.linalg.norm(contacts[:, None] - targets, axis=2) <= _HIT_PIXELS
    with publishing(output, [PICTURE], overwrite) as private:
        write_picture(private / PICTURE, image, contacts)
    found, false_alarms = int(hits.any(axis=0).sum()), int((~hits.any(axis=1)).sum())
    return Outcome(len(targets), found, false_alarms, output / PICTURE, result.folder)


def _simulate(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Survey lines over sand with ripples, as 8-bit amplitude with 0 for nodata; and targets."""
    row, col = np.indices(_SHAPE)

    def smooth(sigma: float) -> np.ndarray:
        field = gaussian_filter(rng.standard_normal(_SHAPE), sigma)
        return np.asarray(field / field.std())

    from_track = col % _SWATH - _SWATH / 2
    gain = 1.25 - 0.5 * np.abs(from_track) / (_SWATH / 2)
    ripples = 0.18 * np.sin(0.45 * row + 0.2 * col + 2 * smooth(25)) * smooth(60).clip(0, 1)
    seabed = gain * np.exp(0.12 * smooth(40) + ripples)

    cell = np.divide(np.subtract(_SHAPE, 120), _TARGETS)
    corners = np.indices(_TARGETS).reshape(2, -1).T
    targets = (60 + cell * (corners + rng.uniform(0.2, 0.8, corners.shape))).astype(int)
    y, x = np.ogrid[-20:21, -20:21]
    for top, left in targets:
        outward = x * np.sign(from_track[top, left] + 0.5)
        breadth, length = rng.uniform(1.8, 3.2), rng.uniform(9, 16)
        highlight = np.exp(-((y / breadth) ** 2 + (outward / 1.3) ** 2) / 2)
        shadow = np.exp(-((y / (1.4 * breadth)) ** 4)) * ((outward >= 3) & (outward < 3 + length))
        seabed[top - 20 : top + 21, left - 20 : left + 21] *= 1 + 2.2 * highlight - 0.85 * shadow

    image = (80 * seabed * rng.gamma(14, 1 / 14, _SHAPE)).clip(1, 255).astype(np.uint8)
    margin = np.minimum(np.minimum(row, _SHAPE[0] - row), np.minimum(col, _SHAPE[1] - col))
    image[margin < 22 + 8 * smooth(20)] = 0
    return image, targets
