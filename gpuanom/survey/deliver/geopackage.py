"""Contacts and the searched area as a GeoPackage.

GDAL makes the empty layers, once for each CRS, and SQLite fills a copy in a tenth of the time.
"""

from __future__ import annotations

import os
import sqlite3
import struct
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote

import numpy as np
from rasterio.crs import CRS

from ...errors import OutputError
from ...io.gdal import warning_filters
from .coverage import Polygon

Areas = dict[str, list[bytes]]  # the polygons of each layer: a bounding box, and then WKB

CONTACTS_LAYER, SEARCHED_LAYER, PARTLY_LAYER = "contacts", "searched", "partly_searched"

_HEADER = struct.Struct("<2sBBi")  # magic, version, flags and the CRS's id
_LITTLE_ENDIAN_WITH_A_BOX = 3
_BOX = ("MinX", "MaxX", "MinY", "MaxY")
_POINT, _POLYGON = struct.Struct("<4dBI2d"), struct.Struct("<4dBII")
_WKB_POINT, _WKB_POLYGON = (1, 1), (1, 3)  # byte order, and type


def areas(searched: Iterable[Polygon], partly: list[Polygon]) -> Areas:
    """An outline that is exact has no second layer."""
    layers = {SEARCHED_LAYER: searched} | ({PARTLY_LAYER: partly} if partly else {})
    return {name: [_polygon(rings) for rings in polygons] for name, polygons in layers.items()}


def write(
    path: Path, contacts: np.ndarray, points: np.ndarray, areas: Areas, crs: CRS | None
) -> None:
    """`points` is ``(2, n)`` in the CRS."""
    shapes = (
        _POINT.pack(x, x, y, y, *_WKB_POINT, x, y) if x == x else None
        for x, y in zip(*points.tolist(), strict=True)
    )
    wkt = crs.to_wkt(version="WKT2_2019") if crs else None
    path.write_bytes(_empty(wkt, contacts.dtype, tuple(areas)))
    with _opened(path, "nolock=1", "cannot write the GeoPackage") as database, database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        # The triggers that keep the spatial index call these.
        database.create_function("ST_IsEmpty", 1, lambda blob: False)
        for index, name in enumerate(_BOX):
            database.create_function(f"ST_{name}", 1, partial(_edge, index))
        (crs_id,) = database.execute("SELECT srs_id FROM gpkg_contents").fetchone()
        header = _HEADER.pack(b"GP", 0, _LITTLE_ENDIAN_WITH_A_BOX, crs_id)

        places = ", ?" * len(contacts.dtype.descr)
        rows = (
            (x and header + x, *y.item()) for x, y in zip(shapes, np.asarray(contacts), strict=True)
        )
        database.executemany(f"INSERT INTO {CONTACTS_LAYER} VALUES (NULL, ?{places})", rows)
        for name, polygons in areas.items():
            blobs = ([header + polygon] for polygon in polygons)
            database.executemany(f"INSERT INTO {name} VALUES (NULL, ?)", blobs)
        database.execute("UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ')")


def read_areas(path: Path) -> Areas:
    """From a file that is just as `write` left it."""
    with _opened(path, "immutable=1", f"cannot read the searched area from {path}") as database:
        present = [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
        return {
            name: [x[_HEADER.size :] for (x,) in database.execute(f"SELECT geom FROM {name}")]
            for name in (SEARCHED_LAYER, PARTLY_LAYER)
            if name in present
        }


def _polygon(rings: Polygon) -> bytes:
    arrays = [np.asarray(ring, "<f8") for ring in rings]
    (west, south), (east, north) = arrays[0].min(axis=0), arrays[0].max(axis=0)
    start = _POLYGON.pack(west, east, south, north, *_WKB_POLYGON, len(arrays))
    return start + b"".join(struct.pack("<I", len(ring)) + ring.tobytes() for ring in arrays)


def _edge(index: int, blob: bytes) -> float:
    return float(struct.unpack_from("<4d", blob, _HEADER.size)[index])


@contextmanager
def _opened(path: Path, option: str, action: str) -> Iterator[sqlite3.Connection]:
    """The workspace is locked already, and SQLite's own locks fail on some network disks."""
    address = f"file:{quote(os.fsencode(path), safe='')}?{option}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise OutputError(f"{action}: {error}") from error


@lru_cache(maxsize=16)
def _empty(wkt: str | None, columns: np.dtype, area_layers: tuple[str, ...]) -> bytes:
    """Made in a scratch folder, since pyogrio takes a path for a URL, and misreads ``!``."""
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    fields = {name: np.empty(0, columns[name]) for name in columns.names or ()}
    layers = [(CONTACTS_LAYER, "Point", fields), *((name, "Polygon", {}) for name in area_layers)]
    with warning_filters(), tempfile.TemporaryDirectory(prefix="gpuanom-") as scratch:
        warnings.filterwarnings("ignore", "'crs' was not provided")
        path = Path(scratch, "empty.gpkg")
        try:
            for layer, kind, its_fields in layers:
                pyogrio.raw.write(
                    path,
                    np.empty(0, object),
                    list(its_fields.values()),
                    list(its_fields),
                    layer=layer,
                    geometry_type=kind,
                    crs=wkt,
                    dataset_options={"VERSION": "1.3"},  # a later one makes an older QGIS warn
                )
        except (DataSourceError, DataLayerError) as error:
            cause = " ".join(str(error).split())
            raise OutputError(f"cannot write the GeoPackage (is a disk full?): {cause}") from error
        return path.read_bytes()
