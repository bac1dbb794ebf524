"""Opening any supported file as a source of tiles."""

from __future__ import annotations

from pathlib import Path
from typing import TypeAlias

from ..errors import InputError
from . import envi
from .array_files import open_matlab, open_npy
from .cube import CubeSource
from .gdal import GDAL_ERRORS, open_dataset
from .multiband import MultibandRaster
from .reading import Reading as Reading

FileSource: TypeAlias = CubeSource | MultibandRaster

_ARRAY_FILES = {".mat": open_matlab, ".npy": open_npy}


def open_source(name: str, reading: Reading) -> FileSource:
    path = Path(name)
    if not path.is_file():
        return MultibandRaster(name, reading)
    if open_array := _ARRAY_FILES.get(path.suffix.lower()):
        return CubeSource(name, open_array(path, reading), reading)
    path, header = envi.locate(path)
    if header is None or not header.is_envi:
        return MultibandRaster(str(path), reading)
    if header.is_plain and not _has_its_own_format(path):
        return CubeSource(name, envi.open_envi(path, header), reading)
    return MultibandRaster(str(path), reading, header.good_bands(), header.wavelengths())


def is_cube_file(path: Path) -> bool:
    """Whether a file in a folder is one to search, though GDAL does not claim its suffix."""
    if path.suffix.lower() == ".hdr" or not path.is_file():
        return False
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
