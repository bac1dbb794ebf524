"""Where an ENVI header puts its image on the ground."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from rasterio.io import MemoryFile

from ..errors import InputError
from .cube import unreadable
from .gdal import explained, open_dataset
from .georeference import Georeference

_PLACE_FIELDS = ("map info", "coordinate system string", "projection info", "geo points")


def envi_georeference(path: Path, field: Callable[[str], str]) -> Georeference:
    """The georeference of the data at `path`. `field` gives a header field's text, or "".

    GDAL reads the map fields alone, as the header of a one-pixel image. Given the real header, it
    refuses a byte-order mark and silently stops at a very long line.
    """
    lines = ["ENVI", "samples = 1", "lines = 1", "bands = 1", "data type = 1"]
    lines += [f"{name} = {{{field(name)}}}" for name in _PLACE_FIELDS if field(name)]
    files = {"image": bytes(2), "image.hdr": "\n".join([*lines, ""]).encode()}
    if (sidecar := Path(f"{path}.aux.xml")).is_file():
        with unreadable(OSError):
            files["image.aux.xml"] = sidecar.read_bytes()
    folder = uuid.uuid4().hex
    with explained(InputError, "its map info cannot be read"), ExitStack() as stack:
        image, *_ = [
            stack.enter_context(MemoryFile(content, dirname=folder, filename=name))
            for name, content in files.items()
        ]
        return Georeference.of(stack.enter_context(open_dataset(image.name, driver="ENVI")))
