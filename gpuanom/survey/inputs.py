"""From the paths that a user gives to rasters, each with a folder name of its own."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..io.sources import has_image_name, is_cube_file
from .results import folder
from .results.resuming import owner

PathLike = str | os.PathLike[str]

_GDAL_NAME = re.compile(r"/vsi\w+/|[\w+]{2,}:")
_WILDCARD = re.compile(r"[*?[]")
_LONGEST_STEM = 200  # bytes, which leaves room for a prefix and a suffix


@dataclass(frozen=True)
class Input:
    given: str  # as the user knows it
    name: str  # as GDAL opens it
    stem: str  # of its results folder

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.given}: {error}") from error

    def check(self) -> None:
        if os.fsencode(self.name).decode(errors="replace") != self.name:
            raise InputError("its name is not UTF-8, so GDAL cannot open it; rename it")
        if not (_GDAL_NAME.match(self.name) or Path(self.name).exists()):
            is_glob = _WILDCARD.search(self.given)
            raise InputError("no such file, or match" if is_glob else "no such file or folder")
        if _is_folder(Path(self.name)):
            raise InputError("this folder holds no image that GDAL reads")


def find_inputs(paths: PathLike | Iterable[PathLike]) -> list[Input]:
    """Files as given, the images directly inside folders, and those that globs match; each once."""
    named: dict[str, str] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for given in _expanded(os.fspath(path)):
            local = Path(given).exists() or not _GDAL_NAME.match(given)
            named.setdefault(os.path.abspath(given) if local else given, given)  # noqa: PTH100
    stems = {name: _stem(name) for name in named}
    uses = Counter(map(_folded, [*stems.values(), *folder.MERGED, folder.RECORD]))
    return [
        Input(named[name], name, stem if uses[_folded(stem)] == 1 else _suffixed(name))
        for name, stem in stems.items()
    ]


def placed(item: Input, output: Path) -> Input:
    """`item` with the folder that it has had in `output`, and never with another input's."""
    plain, suffixed = _stem(item.name), _suffixed(item.name)
    if owner(output / suffixed) == item.name:
        return replace(item, stem=suffixed)
    if (taken_by := owner(output / plain)) is None:
        return item
    return replace(item, stem=plain if taken_by == item.name else suffixed)


def display_name(name: str) -> str:
    return os.fsencode(Path(name).name).decode(errors="replace")


def _expanded(given: str) -> list[str]:
    if _is_folder(Path(given)):
        return _images(map(str, Path(given).iterdir())) or [given]
    if Path(given).exists() or _GDAL_NAME.match(given) or not _WILDCARD.search(given):
        return [given]
    found = glob.glob(os.path.expanduser(given), recursive=True)  # noqa: PTH111, PTH207
    found = [name for name in found if not _is_a_result(Path(name))]
    return _images(found) or sorted(name for name in found if Path(name).is_file()) or [given]


def _is_a_result(path: Path) -> bool:
    """A folder or a glob may also hold the scores of an earlier run."""
    return path.name in folder.RESULTS and path.with_name(folder.RECORD).exists()


def _images(names: Iterable[str]) -> list[str]:
    return [
        str(path)
        for path in sorted(map(Path, names))
        if (has_image_name(path) or is_cube_file(path))
        and not (_is_folder(path) or _is_a_result(path))
    ]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and path.suffix != ".zarr"


def _stem(name: str) -> str:
    stem = re.sub(r'[":]', "_", Path(name).stem).lstrip(".")
    return os.fsencode(stem)[:_LONGEST_STEM].decode(errors="ignore") or "image"


def _suffixed(name: str) -> str:
    return f"{_stem(name)}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:6]}"


def _folded(stem: str) -> str:
    """As a file system that ignores case, and how accents are encoded, sees a name."""
    return unicodedata.normalize("NFC", stem).casefold()
