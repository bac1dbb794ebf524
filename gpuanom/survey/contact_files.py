"""The ranked contact list, as a table and as files."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..io.georeference import Georeference

_CONTACT = np.dtype(
    [("rank", "i8"), ("score", "f8"), ("row", "i8"), ("col", "i8")]
    + [(name, "f8") for name in ("x", "y", "lon", "lat")]
)
_DECIMALS = {"score": 4, "x": 9, "y": 9, "lon": 9, "lat": 9}


def located(peaks: np.ndarray, place: Georeference) -> np.recarray:
    """Ranked peaks, with their map coordinates."""
    xy = place.xy(peaks["row"], peaks["col"])
    columns = [np.arange(1, len(peaks) + 1), peaks["score"], peaks["row"], peaks["col"]]
    return np.rec.fromarrays([*columns, *xy, *place.lonlat(xy)], dtype=_CONTACT)


def write_csv(path: Path, contacts: np.ndarray) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, contacts.dtype.names or ())
        writer.writeheader()
        writer.writerows(_records(contacts))


def write_geojson(path: Path, contacts: np.ndarray) -> None:
    """RFC 7946: WGS84 longitude then latitude, and null geometry for a contact off the Earth."""
    features = []
    for record in _records(contacts):
        position = [record["lon"], record["lat"]]
        geometry = None if None in position else {"type": "Point", "coordinates": position}
        features.append({"type": "Feature", "geometry": geometry, "properties": record})
    collection = {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(collection, allow_nan=False) + "\n", encoding="utf-8")


def _records(contacts: np.ndarray) -> Iterator[dict[str, Any]]:
    for values in contacts.tolist():
        record = dict(zip(contacts.dtype.names or (), values, strict=True))
        for name, decimals in _DECIMALS.items():
            record[name] = round(record[name], decimals) if math.isfinite(record[name]) else None
        yield record
