"""What is read of a cube for each contact: its spectrum, its background's, and its picture."""

from __future__ import annotations

import csv
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...cells import Cell
from ...detectors.protocol import Detector
from ...detectors.spectral.base import Spectral
from ...io.sources import FileSource
from ...window import Window
from ..results.record import Record

_MOST_SPECTRA = 10_000  # of the strongest contacts


def describe(source: FileSource, detector: Detector) -> Record | None:
    """What `write_spectra` needs to know of a fitted detector, if that is a spectral one."""
    if not isinstance(detector, Spectral):
        return None
    return {"kept": list(detector.kept), "background": list(detector.background)}


def _band_numbers(source: FileSource, kept: Sequence[int]) -> list[int]:
    is_palette = len(source.bands) == 1
    return [source.bands[0 if is_palette else index] for index in kept]


def write_spectra(path: Path, source: FileSource, described: Record, contacts: np.ndarray) -> None:
    kept, contacts = described["kept"], contacts[:_MOST_SPECTRA]
    bands = _band_numbers(source, kept)
    known = source.wavelengths if len(source.bands) > 1 else None
    wavelengths = [""] * len(kept) if known is None else known[kept].tolist()
    spectra = _spectra(source, contacts, Cell(*described["background"]))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["rank", "band", "wavelength", "value", "background"])
        for rank, pair in zip(contacts["rank"].tolist(), spectra, strict=True):
            texts = (
                ["" if math.isnan(x) else f"{x:.7g}" for x in y] for y in pair[:, kept].tolist()
            )
            writer.writerows(zip([rank] * len(kept), bands, wavelengths, *texts, strict=True))


def _spectra(source: FileSource, contacts: np.ndarray, ring: Cell) -> np.ndarray:
    """For each contact, its spectrum and the median of the valid ones in the ring around it."""
    whole, scene = Window.whole(source.scene.shape), source.scene
    places = np.column_stack([contacts["row"], contacts["col"]])
    # Contacts in one block are read together, since decoding a block of a cube is slow.
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, block in enumerate((places // (scene.block if scene.is_tiled else 1)).tolist()):
        groups.setdefault(tuple(block), []).append(index)

    spectra = np.full((len(places), 2, scene.bands), np.nan, np.float32)
    for group in groups.values():
        corner, size = places[group].min(axis=0), np.ptp(places[group], axis=0) + 1
        window = Window(*corner.tolist(), *size.tolist()).grown((ring.reach,) * 2).clipped(whole)
        values, masks = source.read(window)
        valid = np.all([np.isfinite(values).all(axis=0), *masks], axis=0)
        for index, (row, col) in zip(group, places[group] - window[:2], strict=True):
            down, across = np.ogrid[-row : window.rows - row, -col : window.cols - col]
            distance = np.maximum(abs(down), abs(across))
            around = values[:, valid & (ring.inner // 2 < distance) & (distance <= ring.reach)]
            spectra[index, 0] = values[:, row, col]
            if around.size:
                spectra[index, 1] = np.median(around, axis=1)
    return spectra
