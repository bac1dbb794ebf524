"""Each contact's spectrum, beside that of its background."""

from __future__ import annotations

import csv
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..cells import Cell
from ..detectors.protocol import Detector
from ..detectors.spectral import Spectral
from ..io.sources import FileSource
from ..window import Window

SPECTRA = "spectra.csv"

log = logging.getLogger(__name__)


def write_spectra(
    folder: Path, source: FileSource, detector: Detector, contacts: np.ndarray
) -> None:
    """If the fitted `detector` is spectral, say which bands it kept, and write `SPECTRA`."""
    if not isinstance(detector, Spectral):
        return
    kept = list(detector.kept)
    bands = [source.bands[index] for index in kept] if len(source.bands) > 1 else [1] * len(kept)
    if kept:
        idle = sorted(set(source.bands) - set(bands))
        why = f"; left out as constant or duplicated: {_runs(idle)}" if idle else ""
        log.info("%s: kept %d bands (%s)%s", Path(source.name).name, len(bands), _runs(bands), why)
    known = source.wavelengths if len(source.bands) > 1 else None
    wavelengths = [""] * len(kept) if known is None else known[kept].tolist()
    with (folder / SPECTRA).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["rank", "band", "wavelength", "value", "background"])
        for rank, row, col in contacts[["rank", "row", "col"]].tolist():
            spectra = _spectra(source, Window(row, col, 1, 1), detector.background)[:, kept]
            texts = ([f"{x:.7g}" if x == x else "" for x in values] for values in spectra.tolist())
            writer.writerows(zip([rank] * len(kept), bands, wavelengths, *texts, strict=True))


def _spectra(source: FileSource, pixel: Window, ring: Cell) -> np.ndarray:
    """The pixel's spectrum, and the median of the valid ones in the ring around it."""
    window = pixel.grown((ring.reach, ring.reach)).clipped(Window.whole(source.scene.shape))
    values, masks = source.read(window)
    valid = np.all([np.isfinite(values).all(axis=0), *masks], axis=0)
    valid[pixel.grown((ring.inner // 2,) * 2).clipped(window).within(window).slices] = False
    around = values[:, valid].astype(np.float64)
    background = np.median(around, axis=1) if around.size else np.full(len(values), np.nan)
    return np.array([values[:, pixel.top - window.top, pixel.left - window.left], background])


def _runs(numbers: Sequence[int]) -> str:
    """Such as ``1-103, 114, 120-150``."""
    runs = np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) != 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
