"""Band metadata from the attributes of an array, as xarray, NetCDF, HDF5 and Zarr keep them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..labelled import NODATA_NAMES
from .container import BandMetadata


def band_metadata(attributes: Mapping[str, Any], count: int) -> BandMetadata:
    """What the attributes say of an array with `count` bands."""
    marks = [attributes[name] for name in NODATA_NAMES if attributes.get(name) is not None]
    return BandMetadata(
        nodata=[float(value) for mark in marks for value in np.ravel(mark)],
        scales=np.broadcast_to(attributes.get("scale_factor", 1.0), count),
        offsets=np.broadcast_to(attributes.get("add_offset", 0.0), count),
    )
