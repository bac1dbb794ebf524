"""Labelled objects, from YOLO text, GeoJSON or a mask raster."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS

from ..core.limits import MOST_OBJECTS, check_text
from ..core.truth import Truth
from ..core.window import Shape, Window
from ..errors import InputError, OptionError
from .formats.band_files import scene_name
from .georeference import Georeference, reprojected
from .sources import Reading, open_source

YOLO, GEOJSON = (".txt",), (".geojson", ".json")

_OTHER_LABELS = (".csv", ".gpkg", ".kml", ".shp", ".xml")
_WHOLE = re.compile(r"\d+\.0*(e\+0+)?")
_LOSSY, _JPEG_NOISE = (".jpg", ".jpeg"), 96


def label_files(images: Sequence[Path], labels: str | os.PathLike[str] | None) -> list[Path | None]:
    """Each image's label file, or None."""
    if not isinstance(labels, str | os.PathLike | None):
        raise OptionError("the labels of files must be one path: a label file, or a folder of them")
    source = None if labels is None else Path(labels)
    if source and len(images) > 1 and source.is_file() and source.suffix.lower() not in GEOJSON:
        raise OptionError(f"{source} can label only one image; give a folder of labels")
    files = [_label_file(image, source) for image in images]
    if not any(files):
        where = f"in {source}" if source else "beside the images; give --labels"
        raise InputError(f"no label files were found {where}")
    return files


def _label_file(image: Path, labels: Path | None) -> Path | None:
    """`labels` if it is a file; else the file with the image's stem, there or beside the image."""
    if labels is not None and not labels.is_dir():
        return labels
    suffixes = (*YOLO, ".geojson") if labels is None else (*YOLO, *GEOJSON, ".tif", ".png")
    stem = scene_name(str(image)) or image.stem
    names = (stem + cased for suffix in suffixes for cased in (suffix, suffix.upper()))
    candidates = ((labels or image.parent) / name for name in names)
    return next((x for x in candidates if x.is_file() and x.resolve() != image.resolve()), None)


def read_labels(path: Path, shape: Shape, place: Georeference, point_size: Shape) -> Truth:
    """The objects in an image. A point becomes a box of `point_size`."""
    try:
        if path.suffix.lower() in _OTHER_LABELS:
            raise InputError("labels must be YOLO text, GeoJSON or a mask; export it as one")
        if path.suffix.lower() not in YOLO + GEOJSON:
            return _from_raster(path, shape)
        check_text(path.stat().st_size)
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() in YOLO:
            boxes = [box * (shape * 2) for box in _yolo_boxes(text)]
        else:
            boxes = list(_geojson_boxes(text, shape, place, point_size))
        return Truth.from_boxes(shape, boxes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as that") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def _yolo_boxes(text: str) -> Iterator[np.ndarray]:
    """Boxes as fractions of the image. Every class counts."""
    if text.count("\n") > MOST_OBJECTS:
        raise InputError(f"has more than {MOST_OBJECTS:,} lines, the most for one image")
    for number, line in enumerate(text.splitlines(), 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        if _holds_several_boxes(fields):
            raise InputError(f"line {number} seems to hold several boxes; put each on its own line")
        # Predictions add a confidence, and perhaps a track number, to a box or an outline.
        is_outline = len(fields) >= 9
        if len(fields) in (7, 8) and not fields[-1].isdigit():
            raise InputError(f"line {number} could be a box with extras or a triangle; write a box")
        try:
            values = np.array(
                fields[1 : (len(fields) - 1) // 2 * 2 + 1 if is_outline else 5], float
            )
        except ValueError:
            values = np.empty(0)
        if len(values) < 4 or not ((values > -0.1) & (values < 1.1)).all():
            raise InputError(
                f"line {number} is not `class x y width height`, as fractions of the image: "
                f"{line.strip()[:60]!r}"
            )
        places = values.reshape(-1, 2)[:, ::-1]
        if not is_outline:
            places = places[0] + np.outer([-0.5, 0.5], places[1])
        yield np.concatenate([places.min(axis=0), places.max(axis=0)])


def _holds_several_boxes(fields: list[str]) -> bool:
    """Whether a class comes round again, after each box or each box and its confidence."""

    def is_class(word: str) -> bool:
        # Beside a class of 0, a field of 0.0 is a coordinate.
        return word.isdecimal() or (not fields[0].isdecimal() and bool(_WHOLE.fullmatch(word)))

    return any(
        len(fields) > length and not len(fields) % length and all(map(is_class, fields[::length]))
        for length in (5, 6)
    )


def _geojson_boxes(
    text: str, shape: Shape, place: Georeference, point_size: Shape
) -> Iterator[np.ndarray]:
    if not place.is_on_earth:
        raise InputError("GeoJSON labels need an image with a CRS; use YOLO labels or a mask")
    try:
        document = json.loads(text)
        # RFC 7946 allows only WGS84, but GIS programs still export the layer's own CRS.
        crs = CRS.from_user_input(
            (document.get("crs") or {}).get("properties", {}).get("name", 4326)
        )
        outlines = [np.array(x, float)[:, :2] for x in _outlines(document) if np.size(x)]
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} is not JSON: {error.msg}") from error
    except KeyError as error:
        raise InputError(f"is not GeoJSON: an object has no member {error}") from error
    except (AttributeError, IndexError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"is not GeoJSON: {error}") from error
    if not outlines:
        return
    points = np.concatenate(outlines)
    if not np.isfinite(points).all():
        raise InputError("has a coordinate that is null, or not finite")
    if crs.is_geographic and np.abs(points[:, 1]).max() > 90:
        raise InputError("its coordinates are not longitude and latitude, and it names no CRS")
    x, y, _ = reprojected(points.T, crs, place.crs)
    if place.crs and place.crs.is_geographic:  # a raster in degrees may count past 180
        x -= 360 * np.round((x - place.xy(*np.divide(shape, 2)[:, None])[0]) / 360)
    known = np.isfinite(x)  # a far point has no place in the image's projection
    pixels = np.full(points.shape, np.nan)
    pixels[known] = place.rowcol(np.array([x, y])[:, known]).T
    for outline in np.split(pixels, np.cumsum([len(x) for x in outlines])[:-1]):
        reach = np.divide(point_size, 2) * (len(outline) == 1)
        if np.isfinite(outline).all():
            yield np.concatenate([outline.min(axis=0) - reach, outline.max(axis=0) + reach])


def _outlines(item: dict[str, Any]) -> Iterator[list[list[float]]]:
    """The vertices of each object: a point, a line, or a polygon's outer ring."""
    match item["type"]:
        case "FeatureCollection" | "GeometryCollection":
            for part in item["features" if "features" in item else "geometries"]:
                yield from _outlines(part)
        case "Feature":
            yield from _outlines(item["geometry"]) if item["geometry"] else ()
        case "Point":
            yield [item["coordinates"]]
        case "LineString":
            yield item["coordinates"]
        case "Polygon":
            yield from item["coordinates"][:1]
        case "MultiPoint" | "MultiLineString" | "MultiPolygon":
            for part in item["coordinates"]:
                yield from _outlines({"type": item["type"][5:], "coordinates": part})
        case unknown:
            raise ValueError(f"it defines no type {unknown!r}")


def _from_raster(path: Path, shape: Shape) -> Truth:
    with open_source(str(path.absolute()), Reading(raw=True)) as source:
        if source.scene.shape != shape:
            raise InputError(f"the mask has shape {source.scene.shape}, but the image has {shape}")

        def read(window: Window) -> np.ndarray:
            pixels, masks = source.read(window)
            if path.suffix.lower() in _LOSSY:  # JPEG leaves faint rings around each patch
                pixels = pixels >= _JPEG_NOISE
            return np.asarray(np.logical_and.reduce([np.nan_to_num(pixels).any(axis=0), *masks]))

        return Truth.from_mask(shape, read)
