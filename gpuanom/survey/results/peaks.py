"""``peaks.npz``: the local maxima and the searched area, which stand in for the score raster."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...contacts.maxima import MAXIMUM, Maxima
from ...errors import OutputError
from .record import damaged

FORMAT_VERSION = 1


def save_peaks(path: Path, maxima: Maxima, coverage: Mapping[str, np.ndarray]) -> None:
    """`coverage` is what `Coverage.arrays` gives."""
    arrays = {"format_version": FORMAT_VERSION, "maxima": maxima.found, "floor": maxima.floor}
    with path.open("wb") as file:
        np.savez(file, **arrays, **coverage)  # type: ignore[arg-type]


def load_peaks(path: Path) -> tuple[Maxima, dict[str, np.ndarray]]:
    """The maxima, and the other arrays, which are those of the coverage."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        version = int(arrays.pop("format_version"))
        if version <= FORMAT_VERSION:
            return Maxima(arrays.pop("maxima").astype(MAXIMUM), float(arrays.pop("floor"))), arrays
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise damaged(path) from None
    raise OutputError(
        f"{path} has format version {version}, from a later gpuanom; "
        f"this one reads version {FORMAT_VERSION}"
    )
