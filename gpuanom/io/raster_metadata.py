"""What GDAL says of a dataset's bands."""

from __future__ import annotations

from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from ..inputs.container import BandMetadata
from ..inputs.reading import in_nanometres

_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def raster_metadata(dataset: Any) -> BandMetadata:
    roles = list(dataset.colorinterp)
    has_colours = all(colour in roles for colour in _COLOURS)
    colour_key = _colour_key(dataset)
    nodata = np.array([np.nan if x is None else x for x in dataset.nodatavals], np.float64)
    return BandMetadata(
        colours=[roles.index(colour) + 1 for colour in _COLOURS] if has_colours else (),
        alpha=[band for band, role in enumerate(roles, 1) if role == ColorInterp.alpha],
        palette=_palette(dataset) if roles[0] == ColorInterp.palette else None,
        wavelengths=_wavelengths(dataset),
        nodata=[nodata],
        colour_key=colour_key,
        scales=np.array(dataset.scales),
        offsets=np.array(dataset.offsets),
    )


def _palette(dataset: Any) -> np.ndarray:
    colours = dataset.colormap(1)
    return np.array([colours[index] for index in range(len(colours))], np.uint8).T


def _colour_key(dataset: Any) -> np.ndarray | None:
    """The one colour that marks missing data, as PNG's tRNS chunk or NODATA_VALUES gives it."""
    words = dataset.tags().get("NODATA_VALUES", "").split()
    try:
        return np.array(words, np.float64) if len(words) == dataset.count else None
    except ValueError:
        return None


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
