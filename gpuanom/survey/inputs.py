"""From the paths that a user gives to rasters, each with a folder name of its own."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rasterio.drivers import raster_driver_extensions

from ..errors import InputError
from ..io.sources import is_cube_file

PathLike = str | os.PathLike[str]

# GDAL claims these, but in a folder of images they are labels, metadata or documents.
_NOT_IMAGES = {"txt", "xml", "json", "geojson", "hdr", "ovr", "aux", "kml", "kmz", "pdf", "gpkg"}
_GDAL_NAME = re.compile(r"/vsi\w+/|[\w+]{2,}:")


@dataclass(frozen=True)
class Input:
    given: str  # as the user knows it
    name: str  # as GDAL opens it
    stem: str  # of its results folder

    def check(self) -> None:
        if not (_GDAL_NAME.match(self.name) or Path(self.name).exists()):
            raise InputError("no such file or folder")
        if _is_folder(Path(self.name)):
            raise InputError("this folder holds no image that GDAL reads")


def find_inputs(paths: PathLike | Iterable[PathLike]) -> list[Input]:
    """Files as given, and the images directly inside folders; each once."""
    named: dict[str, str] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for given in _expanded(os.fspath(path)):
            local = Path(given).exists() or not _GDAL_NAME.match(given)
            named.setdefault(os.path.abspath(given) if local else given, given)  # noqa: PTH100
    stems = {name: _stem(name) for name in named}
    uses = Counter(stem.casefold() for stem in stems.values())
    return [
        Input(named[name], name, stem if uses[stem.casefold()] == 1 else f"{stem}-{_digest(name)}")
        for name, stem in stems.items()
    ]


def _expanded(given: str) -> list[str]:
    if not _is_folder(Path(given)):
        return [given]
    suffixes = {f".{suffix}" for suffix in raster_driver_extensions().keys() - _NOT_IMAGES}
    images = [
        str(path)
        for path in sorted(Path(given).iterdir())
        if (path.suffix.lower() in suffixes or is_cube_file(path))
        and not path.name.startswith(".")
        and not _is_folder(path)
    ]
    return images or [given]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and path.suffix != ".zarr"


def _stem(name: str) -> str:
    return re.sub(r'[":]', "_", Path(name).stem).lstrip(".") or "image"


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:6]
