"""``spectra.csv``: the spectrum of each contact in a cube, and that of its background."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...contacts.patches import neighbourhoods
from ...core.cells import Cell
from ...core.window import Window
from ...detectors.protocol import Detector
from ...detectors.spectral.base import Spectral
from ...inputs.source import Source
from ...io.sources import FileSource
from ..results.record import Record

MAX_SPECTRA = 10_000  # of the strongest contacts

_VALUES_AT_ONCE = 1 << 18


def describe(source: FileSource, detector: Detector) -> Record | None:
    """What `write_spectra` needs to know of a fitted detector, if that is a spectral one."""
    if not isinstance(detector, Spectral):
        return None
    return {"kept": list(detector.kept), "background": list(detector.background)}


def _band_numbers(source: FileSource, kept: Sequence[int]) -> list[int]:
    is_palette = len(source.bands) == 1
    return [source.bands[0 if is_palette else index] for index in kept]


def write_spectra(path: Path, source: FileSource, described: Record, spectra: np.ndarray) -> None:
    """`spectra` is from `read_spectra`, for contacts in order of rank."""
    kept = described["kept"]
    bands = _band_numbers(source, kept)
    known = source.wavelengths if len(source.bands) > 1 else None
    wavelengths = [""] * len(kept) if known is None else known[kept].tolist()
    # One template for all of a contact's lines is several times as fast as the csv module.
    lines = [f",{band},{nm},%.7g,%.7g\r\n" for band, nm in zip(bands, wavelengths, strict=True)]
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write("rank,band,wavelength,value,background\r\n")
        for rank, pair in enumerate(spectra, 1):
            template = str(rank).join(["", *lines])
            file.write((template % tuple(pair.T[kept].ravel().tolist())).replace("nan", ""))


def read_spectra(source: Source, places: np.ndarray, described: Record) -> np.ndarray:
    """``(n, 2, bands)``: each place's spectrum, and the median of the valid ones in its ring."""
    scene = source.scene
    ring = Cell(*described["background"])
    down, across = np.mgrid[-ring.reach : ring.reach + 1, -ring.reach : ring.reach + 1]
    offsets = np.argwhere(np.maximum(abs(down), abs(across)) > ring.inner // 2)
    at_once = max(_VALUES_AT_ONCE // (max(len(offsets), 1) * scene.bands), 1)
    found = [np.empty((0, 2, scene.bands), np.float32)]
    for window, corners in neighbourhoods(places, (2 * ring.reach + 1,) * 2, scene):
        inside = window.clipped(Window.whole(scene.shape))
        values, masks = source.read(inside)
        valid = np.all([np.isfinite(values).all(axis=0), *masks], axis=0)
        corners = corners - inside.within(window)[:2]
        for start in range(0, len(corners), at_once):
            some = corners[start : start + at_once]
            spectra = np.empty((len(some), 2, scene.bands), np.float32)
            spectra[:, 0] = values[:, *(some + ring.reach).T].T
            spectra[:, 1] = _medians(values, valid, some[:, None] + offsets)
            found.append(spectra)
    return np.concatenate(found)


def _medians(values: np.ndarray, valid: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The median spectrum of each row of `points`, ``(n, some, 2)``, or NaN if none is valid."""
    nearest = np.clip(points, 0, np.array(valid.shape) - 1)
    rows, cols = np.moveaxis(nearest, -1, 0)
    is_used = valid[rows, cols] & (nearest == points).all(axis=-1)
    ordered = values[:, rows, cols].astype(np.result_type(values, np.float32), order="C")
    if not is_used.all():
        ordered[:, ~is_used] = np.inf
    ordered.sort()  # which is vectorised, and so quicker than selecting
    counts = is_used.sum(axis=1)
    each = np.arange(len(points))
    lower = ordered[:, each, (counts - 1) // 2]
    upper = ordered[:, each, counts // 2]
    return np.where(counts, lower / 2 + upper / 2, np.nan).T
