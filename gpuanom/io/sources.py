"""Opening any supported file as a source of tiles."""

from __future__ import annotations

import zipfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

from rasterio.drivers import raster_driver_extensions

from ..errors import InputError
from ..inputs.reading import Reading as Reading
from .bounded import Bounded
from .cube import CubeSource, unreadable
from .formats import envi
from .formats.array_files import open_matlab, open_npy
from .gdal import GDAL_ERRORS, open_dataset
from .protocol import FileSource as FileSource
from .raster import RasterSource

_ARRAY_FILES = {".mat": open_matlab, ".npy": open_npy}
_ZARR_ROOTS = (".zgroup", ".zarray", "zarr.json")
# GDAL claims these, but among images they are labels, metadata or documents.
_NOT_IMAGES = {"txt", "xml", "json", "geojson", "hdr", "ovr", "aux", "kml", "kmz", "pdf", "gpkg"}
_MOST_LISTED = 5


def open_source(name: str, reading: Reading) -> FileSource:
    with ExitStack() as on_failure:
        source = on_failure.enter_context(_whole(name, reading))
        if reading.bounds is not None:
            source = Bounded(source, reading.bounds)
        on_failure.pop_all()
    return source


def _whole(name: str, reading: Reading) -> FileSource:
    path = Path(name)
    if not path.is_file():
        return RasterSource(name, reading)
    if path.suffix.lower() == ".zip":
        return RasterSource(_inside_zip(path), reading)
    if open_array := _ARRAY_FILES.get(path.suffix.lower()):
        return CubeSource(name, open_array(path, reading), reading)
    path, header = envi.locate(path)
    if header is None or not header.is_envi:
        return RasterSource(str(path), reading)
    if not _has_its_own_format(path):
        if header.is_plain:
            return CubeSource(name, envi.open_envi(path, header), reading)
        if not header.is_compressed:
            envi.stored_array(path, header)  # GDAL would read what is cut off as zeros
    return RasterSource(str(path), reading, header.good_bands(), header.wavelengths())


def _inside_zip(path: Path) -> str:
    """GDAL's name for the Zarr store in an archive, or else for its only image."""
    with unreadable(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(x) for x in archive.namelist() if not x.endswith("/")]
    if roots := [member.parent.parts for member in members if member.name in _ZARR_ROOTS]:
        return "/".join([f"/vsizip/{path}", *min(roots, key=len)])
    images = [member for member in members if has_image_name(member)] or members
    if len(images) != 1:
        names = ", ".join(f"/vsizip/{path}/{image}" for image in images[:_MOST_LISTED])
        raise InputError(f"holds no single image; unpack it, or name one of: {names or 'nothing'}")
    return f"/vsizip/{path}/{images[0]}"


def has_image_name(path: PurePath) -> bool:
    """Whether GDAL claims its suffix. macOS leaves a hidden twin beside each file."""
    return path.suffix.lower()[1:] in _image_suffixes() and not path.name.startswith(".")


@cache
def _image_suffixes() -> set[str]:
    return set(raster_driver_extensions()) - _NOT_IMAGES


def is_cube_file(path: Path) -> bool:
    """Whether a file in a folder is one to search, though GDAL does not claim its suffix."""
    if path.suffix.lower() == ".hdr" or path.name.startswith(".") or not path.is_file():
        return False
    if path.name.lower().endswith(".zarr.zip"):
        return True
    try:
        return path.suffix.lower() in _ARRAY_FILES or envi.locate(path)[1] is not None
    except InputError:  # its header cannot be read, which opening it will report
        return True


def _has_its_own_format(path: Path) -> bool:
    """ENVI also writes headers beside TIFF and JPEG 2000 files."""
    try:
        with open_dataset(path) as dataset:
            return dataset.driver not in ("ENVI", "EHdr")
    except GDAL_ERRORS:
        return False
