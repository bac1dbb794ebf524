"""ENVI cubes: a text header beside raw data."""

from __future__ import annotations

import glob
import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...inputs.axes import BAND, COL, ROW
from ...inputs.container import BandMetadata
from ...inputs.reading import in_nanometres
from ...limits import check_scene
from ..cube import Cube, unreadable
from .envi_map import envi_georeference
from .mapped import MappedArray

_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16"}
_TYPES |= {12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_INTERLEAVES = {"bsq": (BAND, ROW, COL), "bil": (ROW, BAND, COL), "bip": (ROW, COL, BAND)}
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".envi", ".cube")
_FIELD = re.compile(r"^([^=;\n]++)=(?:\s*+\{([^}]*+)|(.*))", re.MULTILINE)
_LONGEST_HEADER = 1 << 22
_MOST_DIGITS = 20


class Header:
    def __init__(self, path: Path) -> None:
        self.path = path
        with unreadable(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LONGEST_HEADER)
        self.is_envi = text.lstrip().upper().startswith("ENVI")
        self._fields: dict[str, str] = {
            " ".join(name.lower().replace("_", " ").split()): (listed or plain).strip()
            for name, listed, plain in _FIELD.findall(text if self.is_envi else "")
        }

    @property
    def is_plain(self) -> bool:
        """Whether the data is bare values. GDAL is left the rest, such as classes and gzip."""
        special = self.text("class lookup") or self.text("major frame offsets")
        return self.is_envi and not special and not self.is_compressed

    @property
    def is_compressed(self) -> bool:
        return "tiff" in self.text("file type").lower() or bool(self.whole("file compression", 0))

    def text(self, name: str) -> str:
        return self._fields.get(name, "")

    def whole(self, name: str, default: int | None = None) -> int:
        text = self.text(name)
        if not text and default is not None:
            return default
        if not text.isdecimal() or len(text) > _MOST_DIGITS:
            raise InputError(f"its header must give {name} as a whole number, not {text[:30]!r}")
        return int(text)

    def numbers(self, name: str, count: int) -> np.ndarray | None:
        words = self.text(name).replace(",", " ").split()
        if words and len(words) != count:
            raise InputError(f"its header's {name} has {len(words)} values, but needs {count}")
        try:
            return np.array(words, float) if words else None
        except ValueError as error:
            raise InputError(f"its header's {name} must hold numbers: {error}") from None

    def good_bands(self) -> list[bool] | None:
        flags = self.numbers("bbl", self.whole("bands"))
        return None if flags is None else (flags != 0).tolist()

    def wavelengths(self) -> np.ndarray | None:
        try:
            values = self.numbers("wavelength", self.whole("bands"))
        except InputError:  # left stale by a subset; the pixels can be searched all the same
            return None
        return None if values is None else in_nanometres(values, self.text("wavelength units"))


def locate(path: Path) -> tuple[Path, Header | None]:
    """The data file and its ENVI header, if it has one, given the path of either."""
    if path.suffix.lower() == ".hdr":
        return _data_beside(path), Header(path)
    for suffix in (".hdr", ".HDR"):
        for beside in (Path(f"{path}{suffix}"), path.with_suffix(suffix)):
            if beside.is_file() and path in _data_candidates(beside):
                header = Header(beside)
                return path, header if header.is_envi else None
    return path, None


def _data_candidates(header: Path) -> list[Path]:
    """Files with the header's stem: those with the usual suffixes, or else any."""
    stem = header.with_suffix("")
    others = (path for path in header.parent.glob(f"{glob.escape(stem.name)}.*") if path != header)
    files = [path for path in others if path.stem == stem.name and path.is_file()]
    usual = sorted(path for path in files if path.suffix.lower() in _DATA_SUFFIXES)
    return [stem] * stem.is_file() + usual or sorted(files)


def _data_beside(header: Path) -> Path:
    found = _data_candidates(header)
    if not found:
        raise InputError("is a header with no data file beside it")
    if len(found) > 1 and found[0] != header.with_suffix(""):
        names = ", ".join(path.name for path in found)
        raise InputError(f"is the header of several files; give one of them: {names}")
    return found[0]


def stored_array(path: Path, header: Header) -> tuple[MappedArray, tuple[int, ...]]:
    """The values and the meaning of their axes, if the file is as long as its header says."""
    lengths = [header.whole(name) for name in ("bands", "lines", "samples")]
    bands, kind = lengths[BAND], header.whole("data type")
    interleave = header.text("interleave").lower() or "bsq"
    if kind not in _TYPES or interleave not in _INTERLEAVES or 0 in lengths:
        raise InputError(
            f"its header gives data type {kind}, interleave {interleave!r} and "
            f"{' x '.join(map(str, lengths))} values, which is not a cube that ENVI defines"
        )
    axes = _INTERLEAVES["bil" if bands == 1 else interleave]
    dtype = np.dtype((">" if header.whole("byte order", 0) else "<") + _TYPES[kind])
    shape = tuple(lengths[axis] for axis in axes)
    array = MappedArray(path, shape, dtype, header.whole("header offset", 0))
    check_scene(lengths[ROW:], bands)
    line, stored = bands * lengths[COL] * dtype.itemsize, path.stat().st_size - array.offset
    if stored > lengths[ROW] * line and not stored % line:  # any other surplus is a trailer
        raise InputError(
            f"holds {stored} bytes of data, but its header accounts for {lengths[ROW] * line}; "
            "correct its lines, bands or data type"
        )
    return array, axes


def open_envi(path: Path, header: Header) -> Cube:
    (array, axes), bands = stored_array(path, header), header.whole("bands")
    gain, offset = (header.numbers(f"data {name} values", bands) for name in ("gain", "offset"))
    nodata = header.numbers("data ignore value", 1)
    place, colour = envi_georeference(path, header.text), header.text("default bands").split(",")
    is_colour = bands == 3 and sorted(band.strip() for band in colour) == ["1", "2", "3"]
    metadata = BandMetadata(
        colours=[int(band) for band in colour] if is_colour else (),
        good=header.good_bands(),
        wavelengths=header.wavelengths(),
        nodata=() if nodata is None else nodata.tolist(),
        scales=gain,
        offsets=offset,
    )
    files = str(path), str(header.path)
    return Cube(array, axes, georeference=place, metadata=metadata, files=files)
