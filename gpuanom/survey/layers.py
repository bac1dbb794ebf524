"""Contacts and the searched area as GeoJSON and GeoPackage."""

from __future__ import annotations

import json
import shutil
import struct
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import warp
from rasterio.crs import CRS

from ..errors import OutputError
from ..io.gdal import GDAL_ERRORS, warning_filters
from .contact_files import records
from .coverage import Polygon

Feature = dict[str, Any]

CONTACTS_LAYER, SEARCHED_LAYER = "contacts", "searched"
LONLAT = CRS.from_epsg(4326)

_WKB_POINT, _WKB_POLYGON = 1, 3


def write_geojson(path: Path, features: Iterable[Feature]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, feature in enumerate(features):
            file.write(",\n"[not index :] + json.dumps(feature, allow_nan=False))
        file.write("\n]}\n")


def contact_features(contacts: np.ndarray) -> Iterator[Feature]:
    """RFC 7946: WGS84 longitude then latitude, and null geometry for a contact off the Earth."""
    for record in records(contacts):
        position = [record["lon"], record["lat"]]
        geometry = None if None in position else {"type": "Point", "coordinates": position}
        yield {"type": "Feature", "geometry": geometry, "properties": record}


def area_features(polygons: list[Polygon], crs: CRS, name: str) -> Iterator[Feature]:
    """RFC 7946: outer rings run anticlockwise, and a projected one is cut at the antimeridian."""
    shapes = [{"type": "Polygon", "coordinates": [x.tolist() for x in rings]} for rings in polygons]
    for geometry in _in_lonlat(shapes, crs):
        parts = geometry["coordinates"]
        for rings in [parts] if geometry["type"] == "Polygon" else parts:
            wound = [_wound(np.array(ring), index == 0) for index, ring in enumerate(rings)]
            turns = max(wound[0][:, 0].min() + 180, 0) // 360  # a raster may count from 0 to 360
            placed = [(ring - (360 * turns, 0)).round(9).tolist() for ring in wound]
            outline = {"type": "Polygon", "coordinates": placed}
            yield {"type": "Feature", "geometry": outline, "properties": {"input": name}}


def polygon_wkb(rings: Polygon) -> bytes:
    parts = (struct.pack("<I", len(ring)) + np.asarray(ring, "<f8").tobytes() for ring in rings)
    return struct.pack("<BII", 1, _WKB_POLYGON, len(rings)) + b"".join(parts)


def write_geopackage(
    path: Path, contacts: np.ndarray, points: np.ndarray, searched: list[bytes], crs: CRS | None
) -> None:
    """`points` is ``(2, n)`` in the CRS, and `searched` holds polygons as WKB."""
    shapes = [
        struct.pack("<BI2d", 1, _WKB_POINT, x, y) if x == x else None for x, y in points.T.tolist()
    ]
    columns = {name: np.asarray(contacts[name]) for name in contacts.dtype.names or ()}
    with _ogr("cannot write the GeoPackage (is a disk full?)") as (ogr, local):
        for layer, kind, geometry, fields in [
            (CONTACTS_LAYER, "Point", np.array(shapes, object), columns),
            (SEARCHED_LAYER, "Polygon", np.array(searched, object), {}),
        ]:
            ogr.raw.write(
                local,
                geometry,
                list(fields.values()),
                list(fields),
                layer=layer,
                driver="GPKG",
                geometry_type=kind,
                crs=crs.to_wkt(version="WKT2_2019") if crs else None,
                dataset_options={"VERSION": "1.3"},  # a later one makes an older QGIS warn
            )
            if ogr.read_info(local, layer=layer)["features"] != len(geometry):
                raise OutputError("the GeoPackage came out incomplete; is the disk full?")
        shutil.copyfile(local, path)


def read_searched(path: Path) -> list[bytes]:
    with _ogr(f"cannot read the searched area from {path}") as (ogr, local):
        shutil.copyfile(path, local)
        return list(ogr.raw.read(local, layer=SEARCHED_LAYER)[2])


@contextmanager
def _ogr(action: str) -> Iterator[tuple[Any, Path]]:
    """pyogrio, and a file for it. It takes a path for a URL, and would misread ``!`` or ``;``."""
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warning_filters(), tempfile.TemporaryDirectory(prefix="gpuanom-") as scratch:
            warnings.filterwarnings("ignore", "'crs' was not provided")
            yield pyogrio, Path(scratch, "layers.gpkg")
    except (DataSourceError, DataLayerError) as error:
        raise OutputError(f"{action}: {' '.join(str(error).split())}") from error


def _in_lonlat(shapes: list[Feature], crs: CRS) -> list[Feature]:
    """Shapes that reach off the Earth are left out."""
    try:
        return list(warp.transform_geom(crs, LONLAT, shapes)) if shapes else []
    except (*GDAL_ERRORS, SystemError):  # after some such errors, GDAL stops explaining them
        half = len(shapes) // 2
        return _in_lonlat(shapes[:half], crs) + _in_lonlat(shapes[half:], crs) if half else []


def _wound(ring: np.ndarray, anticlockwise: bool) -> np.ndarray:
    x, y = (ring - ring[0]).T[:2]
    return ring if (x[:-1] @ y[1:] > x[1:] @ y[:-1]) == anticlockwise else ring[::-1]
