"""All that follows from saved scores and a threshold. `detect` and `contacts` both end here."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...contacts import columns as contact_files
from ...contacts.select import Selection, choose, measure
from ...io.score_raster.reader import SavedScores
from ...io.sources import FileSource
from ...io.vectors import geojson, geopackage
from ...tiling.executor import Workers
from ...tiling.runner import Progress
from ...tiling.summary import SearchSummary
from ..results import folder, record
from ..results.folder import Workspace
from ..results.record import Record
from .report import write_report
from .spectra import write_spectra

GUARDED = (folder.CSV, folder.GEOJSON, folder.GPKG)  # a reviewer may have added to these


@dataclass(frozen=True)
class Detection:
    """What was found in one raster, and where the results are."""

    input: str
    folder: Path
    contacts: np.recarray = field(repr=False)  # the columns of contacts.csv
    searched_pixels: int
    searched_km2: float | None  # None without a CRS
    summary: SearchSummary | None = field(default=None, repr=False)  # None in results of 0.1.0

    @classmethod
    def of(cls, given: str, path: Path, contacts: np.recarray, run: Record) -> Detection:
        summary = record.summary_of(run)
        return cls(given, path, contacts, run["searched_pixels"], run["searched_km2"], summary)


@dataclass(frozen=True)
class Findings:
    """What scoring a raster leaves behind."""

    run: Record
    scores: SavedScores
    overview: bytes
    areas: geopackage.Areas
    source: FileSource | None  # None if the input is gone or has changed


def deliver(
    found: Findings,
    selection: Selection,
    workspace: Workspace,
    workers: Workers,
    progress: Progress,
) -> tuple[np.recarray, Record]:
    """Stage `folder.CHOSEN` but for the record, and return the contacts and that record."""
    place, staged = found.scores.georeference, workspace.staged
    peaks, facts = choose(found.scores, found.run, selection, workers)
    run, (down, across) = found.run | facts, found.run["separation"]
    shown = found.source.pictured() if found.source else None
    measures = measure(found.scores, shown, peaks, (down, across), workers, progress)
    contacts = contact_files.located(peaks, *measures, place, workspace.folder.name)

    # Every file with a row for each contact is staged here, and named in `folder.CHOSEN`.
    contact_files.write_csv(staged(folder.CSV), contacts)
    if place.is_on_earth:
        geojson.write(staged(folder.GEOJSON), geojson.contact_features(contacts))
    if place.placement is not None:
        points = np.array([contacts.x, contacts.y])
        geopackage.write(staged(folder.GPKG), contacts, points, found.areas, place.crs)
    if run.get("spectra") and found.source:
        write_spectra(staged(folder.SPECTRA), found.source, run["spectra"], contacts)
    elif run.get("spectra") and (workspace.folder / folder.SPECTRA).exists():
        # These cannot be read again, and a contact's rank does not depend on the threshold.
        shutil.copyfile(workspace.folder / folder.SPECTRA, staged(folder.SPECTRA))
    write_report(
        staged(folder.REPORT),
        run | {"chips_show": "the input" if found.source else "the scores"},
        contacts,
        found.overview,
        shown or found.scores,
        workers,
        progress,
    )
    return contacts, run | {"checksums": record.checksums(workspace, GUARDED)}
