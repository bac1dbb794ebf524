"""A cloud-optimised GeoTIFF, laid out from blocks that are compressed already.

GDAL's COG driver visits every block, empty or not, and compresses them all in one process. Here
GDAL only makes the tags, so empty blocks cost nothing and each worker compresses its own.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from isal import isal_zlib

from ...errors import OutputError
from ...tiling.grid import BLOCK
from ...window import Shape
from ..gdal import explained, open_dataset
from ..georeference import Georeference

_Tags = dict[int, tuple[int, int, bytes]]  # code: type, count, values

_SUBFILE, _WIDTH, _LENGTH, _OFFSETS, _SIZES, _NODATA = 254, 256, 257, 324, 325, 42113
_FIRST_GEO_TAG = 1 << 15
_CACHED_BYTES, _BLOCKS_AT_ONCE = 1 << 27, 64
_TYPES = {"<u4": 4, "<u8": 16}
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 12: 8, 16: 8}
_ENTRY = struct.Struct("<HHQ8s")  # code, type, count; the values if they fit, or their offset
_PROMISES = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)


def encode(block: np.ndarray) -> bytes:
    """Only gaps are worth compressing: scores shrink by a tenth, in a third of their own time."""
    values = np.ascontiguousarray(block, "<f4")
    has_gaps = 4 * np.count_nonzero(np.isnan(values)) > values.size
    return isal_zlib.compress(values.data, 1) if has_gaps else zlib.compress(values.data, 0)


def decode(data: bytes) -> np.ndarray:
    values = isal_zlib.decompress(data, bufsize=4 * BLOCK * BLOCK + 1)
    return np.frombuffer(values, "<f4").reshape(BLOCK, BLOCK)


def level_shapes(shape: Shape) -> list[Shape]:
    """The raster and its overviews, each half the last, down to one block."""
    shapes = [shape]
    while max(shape) > BLOCK:
        shapes.append(shape := (-(-shape[0] // 2), -(-shape[1] // 2)))
    return shapes


def write_cog(
    path: Path,
    shape: Shape,
    place: Georeference,
    sizes: Sequence[np.ndarray],
    blocks: Iterable[bytes],
) -> None:
    """Write float32 scores as a BigTIFF.

    `sizes` has the bytes of each block of each level, full size first, and zero where all is NaN.
    `blocks` has the others in the order of the file: the coarsest level first, and row by row.
    """
    tags, shapes = _tags_by_gdal(path, place), level_shapes(shape)
    position = len(_header(tags, shapes, sizes, sizes))
    offsets: list[np.ndarray] = []
    for level in reversed(sizes):
        framed = np.where(level, level + 8, 0).ravel()
        offsets.insert(0, np.where(framed, position + framed.cumsum() - framed + 4, 0))
        position += int(framed.sum())
    with path.open("wb") as file:
        file.write(_header(tags, shapes, sizes, offsets))
        for count, block in enumerate(blocks, 1):
            file.writelines([struct.pack("<I", len(block)), block, block[-4:]])
            # Send all but the start on to the disk, and reuse its pages: new ones are slow to get.
            if count % _BLOCKS_AT_ONCE == 0 and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), _CACHED_BYTES, 0, os.POSIX_FADV_DONTNEED)
    if path.stat().st_size != position:
        raise _incomplete()


def _tags_by_gdal(path: Path, place: Georeference) -> _Tags:
    """The tags of a one-pixel raster. A CRS that no tag can hold is left in GDAL's sidecar."""
    band = {"count": 1, "dtype": "float32", "nodata": np.nan, "height": 1, "width": 1}
    blocks = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "deflate"}
    layout = {"driver": "GTiff", "bigtiff": "YES", "endianness": "LITTLE", "sparse_ok": True}
    path.write_bytes(bytes(1 << 16))  # on a full disk this raises, where GDAL might not
    path.unlink()  # or GDAL tries every driver on it
    with (
        explained(OutputError, "cannot write the scores"),
        open_dataset(path, "w", **band, **blocks, **layout, **place.profile) as dataset,
    ):
        dataset.set_band_description(1, "score")
    return _first_directory(path.read_bytes())


def _first_directory(tiff: bytes) -> _Tags:
    """The reverse of `_header`. Importing a TIFF library takes longer than scoring a frame."""
    tags = {}
    try:
        (start,) = struct.unpack_from("<Q", tiff, 8)
        for index in range(*struct.unpack_from("<Q", tiff, start)):
            code, kind, count, field = _ENTRY.unpack_from(tiff, start + 8 + index * _ENTRY.size)
            size = count * _TYPE_BYTES[kind]
            at = int.from_bytes(field, "little")
            (values,) = struct.unpack_from(f"{size}s", *((tiff, at) if size > 8 else (field, 0)))
            tags[code] = kind, count, values
    except (struct.error, KeyError):
        raise _incomplete() from None
    return tags


def _incomplete() -> OutputError:
    return OutputError("cannot write the scores: they came out incomplete; is the disk full?")


def _header(
    tags: _Tags, shapes: list[Shape], sizes: Sequence[np.ndarray], offsets: Sequence[np.ndarray]
) -> bytes:
    plain = {code: tag for code, tag in tags.items() if code < _FIRST_GEO_TAG or code == _NODATA}
    directories = [
        ({**plain, _SUBFILE: _tag(1)} if level else tags)
        | {_LENGTH: _tag(rows), _WIDTH: _tag(cols)}
        | {_OFFSETS: _tag(offsets[level], "<u8"), _SIZES: _tag(sizes[level])}
        for level, (rows, cols) in enumerate(shapes)
    ]
    notice = _even(b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(_PROMISES) + _PROMISES)
    head = bytearray(struct.pack("<2sHHHQ", b"II", 43, 8, 0, 16 + len(notice)) + notice)
    values_start = len(head) + sum(16 + 20 * len(directory) for directory in directories)
    values = bytearray()
    for directory in directories:
        head += struct.pack("<Q", len(directory))
        for code, (kind, count, data) in sorted(directory.items()):
            field = data
            if len(data) > 8:
                field = struct.pack("<Q", values_start + len(values))
                values += _even(data)
            head += _ENTRY.pack(code, kind, count, field)
        head += struct.pack("<Q", 0 if directory is directories[-1] else len(head) + 8)
    return bytes(head + values)


def _tag(values: int | np.ndarray, dtype: str = "<u4") -> tuple[int, int, bytes]:
    array = np.asarray(values, dtype)
    return _TYPES[dtype], array.size, array.tobytes()


def _even(data: bytes) -> bytes:
    return data + bytes(len(data) % 2)
