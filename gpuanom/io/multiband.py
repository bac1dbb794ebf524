"""Choosing among the bands of a raster that GDAL reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from ..errors import InputError
from ..tiling.bands import live_bands
from ..window import Window
from .gdal import explained, open_dataset
from .raster import RasterSource, _differs
from .reading import Reading, in_nanometres

_COLOURS = ("red", "green", "blue")


class MultibandRaster(RasterSource):
    """A `RasterSource` less its bad, empty and excluded bands, with `wavelengths` for the rest."""

    def __init__(
        self,
        name: str,
        reading: Reading,
        good: Sequence[bool] | None = None,
        wavelengths: np.ndarray | None = None,
    ) -> None:
        super().__init__(name, reading.bidx, reading.nodata, reading.raw)
        try:
            with explained(InputError, "cannot be read"), open_dataset(name) as dataset:
                wavelengths = _wavelengths(dataset) if wavelengths is None else wavelengths
                usual = [band for band in self.bands if good is None or good[band - 1]]
                bands = reading.choose(dataset.count, usual, wavelengths)
                is_palette = self.scene.bands != len(self.bands)
                is_colour = is_palette or sorted(bands) == sorted(_colour_bands(dataset) or ())
                if not is_colour:
                    bands = _live(dataset, bands, reading.nodata)
                block = dataset.block_shapes[0]
        except BaseException:
            self.close()
            raise
        if bands != self.bands:
            self.close()
            super().__init__(name, bands, reading.nodata, reading.raw)
        self.scene = replace(self.scene, is_colour=is_colour, block=block)
        self.wavelengths = None if wavelengths is None else wavelengths[np.array(bands) - 1]

    def cache_bytes(self, rows: int) -> int:
        # A cube is read in whole blocks and full-width tiles, so nothing is worth keeping.
        return 0 if self.scene.is_cube else super().cache_bytes(rows)


def _colour_bands(dataset: Any) -> list[int] | None:
    """The bands that a dataset marks as red, green and blue."""
    roles, colours = list(dataset.colorinterp), [ColorInterp[name] for name in _COLOURS]
    return [roles.index(role) + 1 for role in colours] if set(colours) <= set(roles) else None


def _wavelengths(dataset: Any) -> np.ndarray | None:
    """From the tags that GDAL gives each band, and keeps when it converts an ENVI cube."""
    tags = [{k.lower(): v for k, v in dataset.tags(band).items()} for band in dataset.indexes]
    try:
        if "wavelength" in tags[0]:
            unit = tags[0].get("wavelength_units") or dataset.tags().get("wavelength_units", "")
            return in_nanometres(np.array([tag["wavelength"] for tag in tags], float), unit)
        imagery = [dataset.tags(band, "IMAGERY") for band in dataset.indexes]
        return in_nanometres(np.array([t["CENTRAL_WAVELENGTH_UM"] for t in imagery], float), "um")
    except (KeyError, ValueError):
        return None


def _live(dataset: Any, bands: list[int], nodata: float | None) -> list[int]:
    tagged = dataset.nodatavals

    def present(window: Window) -> np.ndarray:
        pixels = dataset.read(bands, window=window.ranges)
        found: np.ndarray = np.isfinite(pixels)
        for index, band in enumerate(bands):
            for value in (x for x in (tagged[band - 1], nodata) if x is not None):
                found[index] &= _differs(pixels[index], value)
        return found

    return [bands[index] for index in live_bands(present, dataset.shape, len(bands))]
