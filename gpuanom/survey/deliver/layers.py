"""Contacts and the searched area as GeoJSON and GeoPackage."""

from __future__ import annotations

import json
import shutil
import sqlite3
import struct
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import warp
from rasterio.crs import CRS

from ...errors import OutputError
from ...io.gdal import GDAL_ERRORS, warning_filters
from .contact_files import records
from .coverage import Polygon

Feature = dict[str, Any]
Areas = dict[str, list[bytes]]  # the polygons of each layer, as WKB

CONTACTS_LAYER, SEARCHED_LAYER, PARTLY_LAYER = "contacts", "searched", "partly_searched"
LONLAT = CRS.from_epsg(4326)

_PACIFIC = "+proj=eqc +lon_0=180 +datum=WGS84"
_WKB_POINT, _WKB_POLYGON = 1, 3
_POLYGON_PREFIX = 40  # a GeoPackage has a header and a bounding box before the WKB
_FEW_FEATURES = 500  # a GIS draws so few as quickly with no index
_FOR_A_SCRATCH_FILE = {"OGR_SQLITE_SYNCHRONOUS": "OFF", "OGR_SQLITE_JOURNAL": "MEMORY"}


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
    """RFC 7946: outer rings run anticlockwise, and are cut at the antimeridian."""
    shapes = [{"type": "Polygon", "coordinates": [x.tolist() for x in rings]} for rings in polygons]
    for uncut in _polygons(_reprojected(shapes, crs, LONLAT)):
        for rings in _within_one_turn(uncut):
            wound = [_wound(ring, index == 0).round(9).tolist() for index, ring in enumerate(rings)]
            outline = {"type": "Polygon", "coordinates": wound}
            yield {"type": "Feature", "geometry": outline, "properties": {"input": name}}


def areas(searched: list[Polygon], partly: list[Polygon]) -> Areas:
    """An outline that is exact has no second layer."""
    layers = {SEARCHED_LAYER: searched} | ({PARTLY_LAYER: partly} if partly else {})
    return {name: [polygon_wkb(rings) for rings in polygons] for name, polygons in layers.items()}


def polygon_wkb(rings: Polygon) -> bytes:
    parts = (struct.pack("<I", len(ring)) + np.asarray(ring, "<f8").tobytes() for ring in rings)
    return struct.pack("<BII", 1, _WKB_POLYGON, len(rings)) + b"".join(parts)


def write_geopackage(
    path: Path, contacts: np.ndarray, points: np.ndarray, areas: Areas, crs: CRS | None
) -> None:
    """`points` is ``(2, n)`` in the CRS."""
    shapes = [
        struct.pack("<BI2d", 1, _WKB_POINT, x, y) if x == x else None for x, y in points.T.tolist()
    ]
    columns = {name: np.asarray(contacts[name]) for name in contacts.dtype.names or ()}
    wkt = crs.to_wkt(version="WKT2_2019") if crs else None
    layers = {CONTACTS_LAYER: shapes, **areas}
    with _ogr("cannot write the GeoPackage (is a disk full?)") as (ogr, local):
        for layer, geometry in layers.items():
            kind, fields = ("Point", columns) if layer == CONTACTS_LAYER else ("Polygon", {})
            ogr.raw.write(
                local,
                np.array(geometry, object),
                list(fields.values()),
                list(fields),
                layer=layer,
                driver="GPKG",
                geometry_type=kind,
                crs=wkt,
                dataset_options={"VERSION": "1.3"},  # a later one makes an older QGIS warn
                layer_options={"SPATIAL_INDEX": len(geometry) > _FEW_FEATURES},
            )
        with closing(sqlite3.connect(local)) as database:  # GDAL can fail and say nothing
            for layer, geometry in layers.items():
                if database.execute(f"SELECT count(*) FROM {layer}").fetchone()[0] != len(geometry):
                    raise OutputError("the GeoPackage came out incomplete; is the disk full?")
        shutil.copyfile(local, path)


def read_areas(path: Path) -> Areas:
    """From a GeoPackage that is just as `write_geopackage` left it."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        names = database.execute("SELECT table_name FROM gpkg_contents ORDER BY rowid").fetchall()
        return {
            name: [x[_POLYGON_PREFIX:] for (x,) in database.execute(f"SELECT geom FROM {name}")]
            for (name,) in names
            if name in (SEARCHED_LAYER, PARTLY_LAYER)
        }


@contextmanager
def _ogr(action: str) -> Iterator[tuple[Any, Path]]:
    """pyogrio, and a file for it. It takes a path for a URL, and would misread ``!`` or ``;``."""
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    with warning_filters(), tempfile.TemporaryDirectory(prefix="gpuanom-") as scratch:
        warnings.filterwarnings("ignore", "'crs' was not provided")
        earlier = {name: pyogrio.get_gdal_config_option(name) for name in _FOR_A_SCRATCH_FILE}
        pyogrio.set_gdal_config_options(_FOR_A_SCRATCH_FILE)
        try:
            yield pyogrio, Path(scratch, "layers.gpkg")
        except (DataSourceError, DataLayerError, sqlite3.Error) as error:
            raise OutputError(f"{action}: {' '.join(str(error).split())}") from error
        finally:
            pyogrio.set_gdal_config_options(earlier)


def _reprojected(shapes: list[Feature], source: CRS | str, target: CRS | str) -> list[Feature]:
    """Shapes that reach off the Earth are left out."""
    try:
        return list(warp.transform_geom(source, target, shapes)) if shapes else []
    except (*GDAL_ERRORS, SystemError):  # after some such errors, GDAL stops explaining them
        halves = [shapes[: len(shapes) // 2], shapes[len(shapes) // 2 :]] if shapes[1:] else []
        return [shape for half in halves for shape in _reprojected(half, source, target)]


def _polygons(shapes: list[Feature]) -> Iterator[Polygon]:
    for shape in shapes:
        parts = shape["coordinates"]
        for rings in [parts] if shape["type"] == "Polygon" else parts:
            yield [np.array(ring) for ring in rings]


def _within_one_turn(rings: Polygon) -> Iterable[Polygon]:
    """A raster in degrees may count past 180, but GDAL cuts only what comes from a projection."""
    (west, south), (east, north) = rings[0].min(axis=0), rings[0].max(axis=0)
    if max(-south, north) > 90:
        return []
    turns = (west + 180) // 360
    if east - 360 * turns <= 180 or west % 360 > east % 360 or east - west >= 360:
        return [[ring - (360 * turns, 0) for ring in rings]]
    shape = {"type": "Polygon", "coordinates": [ring.tolist() for ring in rings]}
    return _polygons(_reprojected(_reprojected([shape], LONLAT, _PACIFIC), _PACIFIC, LONLAT))


def _wound(ring: np.ndarray, anticlockwise: bool) -> np.ndarray:
    x, y = (ring - ring[0]).T[:2]
    return ring if (x[:-1] @ y[1:] > x[1:] @ y[:-1]) == anticlockwise else ring[::-1]
