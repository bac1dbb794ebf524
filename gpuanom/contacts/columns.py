"""The ranked contact list, as a table and as CSV."""

from __future__ import annotations

import csv
import hashlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import OutputError
from ..io.georeference import Georeference

CONTACT = np.dtype(
    [("rank", "i8"), ("score", "f8"), ("row", "i8"), ("col", "i8")]
    + [(name, "f8") for name in ("x", "y", "lon", "lat", "size_m", "size_px")]
    + [("near_edge", "?"), ("id", "O")]
)
_DECIMALS = {"score": 4, "x": 9, "y": 9, "lon": 9, "lat": 9, "size_m": 3, "size_px": 1}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_ROWS_AT_ONCE = 4096


def located(
    peaks: np.ndarray, extents: np.ndarray, near_edge: np.ndarray, place: Georeference, stem: str
) -> np.recarray:
    """Ranked peaks as contacts. An id depends only on the input's `stem` and the pixel."""
    contacts = np.recarray(len(peaks), CONTACT)
    contacts["rank"], contacts["near_edge"] = np.arange(1, len(peaks) + 1), near_edge
    contacts["size_px"] = np.linalg.norm(extents, axis=1)
    for name in ("score", "row", "col"):
        contacts[name] = peaks[name]
    prefix = hashlib.sha256(os.fsencode(stem)).hexdigest()[:6]
    for start in range(0, len(peaks), _ROWS_AT_ONCE):
        some, spans = (x[start : start + _ROWS_AT_ONCE] for x in (contacts, extents))
        rows, cols = some["row"], some["col"]
        some["x"], some["y"] = xy = place.xy(rows, cols)
        some["lon"], some["lat"] = place.lonlat(xy)
        on_ground = np.einsum("na,nad->nd", spans, place.ground_steps(rows, cols))
        some["size_m"] = np.linalg.norm(on_ground, axis=1)
        some["id"] = [f"{prefix}-r{row}-c{col}" for row, col in zip(rows, cols, strict=True)]
    return contacts


def records(contacts: np.ndarray) -> Iterator[dict[str, Any]]:
    """Rounded, and with None for what is unknown."""
    for start in range(0, len(contacts), _ROWS_AT_ONCE):
        for values in contacts[start : start + _ROWS_AT_ONCE].tolist():
            record = dict(zip(contacts.dtype.names or (), values, strict=True))
            for name, decimals in _DECIMALS.items():
                known = math.isfinite(record[name])
                record[name] = round(record[name], decimals) if known else None
            yield record


def write_csv(path: Path, contacts: np.ndarray) -> None:
    names = contacts.dtype.names or ()
    # Where `;` separates cells, a part of a file's name that is not quoted could start one.
    quoting: Any = csv.QUOTE_MINIMAL if names == CONTACT.names else csv.QUOTE_NONNUMERIC
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(names)
        writer = csv.writer(file, quoting=quoting)
        writer.writerows(map(_cell, record.values()) for record in records(contacts))


def read_csv(path: Path) -> np.recarray:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return np.fromiter(map(_contact, csv.DictReader(file)), CONTACT).view(np.recarray)
    except (ValueError, KeyError, TypeError, OverflowError, csv.Error):
        raise OutputError(f"{path} is no longer a contact list as gpuanom writes them") from None


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return int(value) if isinstance(value, bool) else value


def _contact(row: dict[str, str]) -> tuple[Any, ...]:
    parsers: dict[str, Any] = {"i": int, "b": int, "f": lambda x: float(x or "nan"), "O": str}
    return tuple(parsers[CONTACT[name].kind](row[name]) for name in CONTACT.names or ())
