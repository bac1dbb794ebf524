"""What makes two runs the same run: the input as it was, and the settings that shape the result."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..io.raster import RasterSource
from ..io.sources import Reading
from .record import Record, plain, stamps

_WORDS = {"files": "the input", "raster": "the input", "gpuanom": "the version of gpuanom"}


def identify(name: str, source: RasterSource, reading: Reading, settings: Record) -> Record:
    """Backends, tiles, threads and memory are left out, since the result is the same."""
    place, (rows, cols) = source.georeference, source.scene.shape
    corners = place.xy(np.array([0, 0, rows]), np.array([0, cols, 0]))
    identity: Record = plain(
        {
            "files": stamps(getattr(source, "files", None) or [name]),
            "raster": [rows, cols, place.crs, corners, getattr(source, "encoding", None)],
            "reading": asdict(reading),
            "settings": {key: _described(value) for key, value in settings.items()},
            "gpuanom": __version__,
        }
    )
    return identity


def difference(earlier: Record, now: Record) -> str | None:
    """What has changed, in words."""
    for key in now:
        if earlier.get(key) != now[key]:
            if key in _WORDS:
                return _WORDS[key]
            old, new = earlier.get(key, {}), now[key]
            names = (name for name in {**old, **new} if old.get(name) != new.get(name))
            return ", ".join(f"--{name.replace('_', '-')}" for name in names) or "a setting"
    return None


def _described(value: Any) -> Any:
    """An option that names a file, such as a model, changes when the file does."""
    if isinstance(value, str | os.PathLike) and os.path.isfile(value):  # noqa: PTH113
        return stamps([str(Path(value).resolve())])
    return value
