"""One raster, from file to results folder."""

from __future__ import annotations

import json
import logging
import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from .. import __version__
from ..api.contacts import search
from ..backend import Backend
from ..detectors import build_detector, choose_method
from ..detectors.protocol import Detector, Scene
from ..io.scores import reading_scores, write_scores
from ..io.sources import Reading, open_source
from ..tiling.executor import threads
from ..tiling.grid import plan_grid
from ..tiling.runner import Progress, Runner
from ..window import Shape, Window
from . import contact_files, folder
from .inputs import Input
from .lengths import Length
from .spectra import write_spectra

FORMAT_VERSION = 1  # of the results folder

_LEAST_CACHE = 32 << 20  # GDAL's own default grows to 5% of the machine's memory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    backend: Backend
    method: str | None
    method_options: dict[str, Any]
    threshold: float | None
    top: int | None
    reading: Reading
    tile_size: int | None
    jobs: int | None
    overwrite: bool


@dataclass(frozen=True)
class Detection:
    """What `detect` found in one raster, and where it wrote the results."""

    input: str
    folder: Path
    contacts: np.recarray = field(repr=False)  # the columns of contacts.csv
    searched_pixels: int


def run_job(item: Input, output: Path, settings: Settings, progress: Progress) -> Detection:
    started = time.perf_counter()
    item.check()
    with open_source(item.name, settings.reading) as source:
        scene, place = source.scene, source.georeference
        method, options = choose_method(settings.method, scene), dict(settings.method_options)
        if isinstance(size := options.get("target_size"), Length):
            options["target_size"] = size.pixels(place, scene.shape)
        detector = build_detector(method, scene, options)
        grid = plan_grid(scene, detector, settings.backend, settings.tile_size, settings.jobs)
        threshold = settings.threshold
        if threshold is None and settings.top is None:
            threshold = detector.threshold
        separation = _in_source_pixels((detector.separation,) * 2, detector, scene)
        halo = _in_source_pixels(detector.halo, detector, scene)
        cache = _LEAST_CACHE + source.cache_bytes(grid.tile[0] + 2 * halo[0])
        log.debug(
            "%s: %s on %s, in tiles of %d x %d",
            item.given,
            method,
            settings.backend.name,
            *grid.tile,
        )

        with (
            folder.publishing(output / item.stem, folder.RESULTS, settings.overwrite) as private,
            rasterio.Env(GDAL_CACHEMAX=cache),
            threads(grid.threads) as workers,
        ):
            runner = Runner(source, settings.backend, grid.tile, workers, progress)
            detector = runner.fit(detector)
            tiles = runner.scores(detector, on_host=True)
            searched = write_scores(private / folder.SCORES, scene.shape, place, tiles)
            # Peaks come from the finished raster, so both sides of a seam see the same numbers.
            with reading_scores(private / folder.SCORES) as read:
                whole = Window.whole(scene.shape)
                peaks = search(read, whole, searched, separation, threshold, settings.top)

            contacts = contact_files.located(peaks, place)
            contact_files.write_csv(private / folder.CSV, contacts)
            write_spectra(private, source, detector, contacts)
            if place.is_on_earth:
                contact_files.write_geojson(private / folder.GEOJSON, contacts)
            record = {
                "format_version": FORMAT_VERSION,
                "gpuanom": __version__,
                "finished": datetime.now(UTC).isoformat(timespec="seconds"),
                "seconds": round(time.perf_counter() - started, 3),
                "input": item.name,
                "shape": scene.shape,
                "bands": source.bands,
                "nodata": _json_number(settings.reading.nodata),
                "crs": place.crs.to_string() if place.crs else None,
                "method": method,
                "options": options,
                "backend": settings.backend.name,
                "tile": grid.tile,
                "threshold": _json_number(threshold),
                "top": settings.top,
                "separation": separation,
                "searched_pixels": sum(searched.values()),
                "contacts": len(contacts),
            }
            text = json.dumps(record, indent=2, allow_nan=False, default=_plain)
            (private / folder.RECORD).write_text(text + "\n", encoding="utf-8")
    return Detection(item.given, output / item.stem, contacts, sum(searched.values()))


def _in_source_pixels(distance: Shape, detector: Detector, scene: Scene) -> Shape:
    down, across = np.multiply(distance, scene.shape) / detector.view.shape
    return max(round(down), 1), max(round(across), 1)


def _json_number(number: float | None) -> float | str | None:
    return number if number is None or math.isfinite(number) else str(number)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
