"""One raster, from file to results folder."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ...contacts.write import read_csv
from ...errors import InputError
from ...inputs.source import Source
from ...io.score_raster.reader import SavedScores
from ...io.sources import FileSource
from ...io.vectors import geojson, geopackage
from ...tiling.counting import no_counts
from ...tiling.executor import Workers, threads
from ...tiling.runner import Progress, Runner, each
from ...tiling.summary import SearchSummary
from ...window import Shape
from ..inputs import Input, display_name
from ..outputs import distribution, spectra
from ..outputs.deliverables import Detection, Findings, deliver
from ..outputs.pictures import Overview
from ..results import folder, record, resuming
from ..results.folder import Workspace
from ..results.identity import identify
from ..results.journal import Journal
from ..results.record import Record
from ..results.run import Run
from . import pyramid
from .disk import check_space
from .memory import in_source_pixels, in_words
from .remote import Reopened
from .settings import Plan, Settings
from .tiles import TileTask

_JOURNAL = "tiles"

log = logging.getLogger(__name__)


def run_job(
    item: Input,
    source: FileSource,
    plan: Plan,
    output: Path,
    settings: Settings,
    progress: Progress,
) -> Detection:
    settings.selection.check_area(bool(source.georeference.crs))
    decisive = {"method": plan.method, **plan.options, **asdict(settings.selection)}
    identity = identify(item.name, source, settings.reading, decisive)
    with folder.claimed(output / item.stem) as workspace:
        if run := resuming.finished_run(workspace, identity, settings.rerun):
            log.debug("%s: finished already", item.given)
            contacts = read_csv(workspace.folder / folder.CSV)
        else:
            tile = resuming.begin(workspace, item.name, identity, plan.grid.tile, settings.rerun)
            with threads(plan.grid.threads) as workers:
                job = _Job(item, source, plan, settings, identity, workspace, workers, progress)
                contacts, run = job.run(tile)
    return Detection.of(item.given, workspace.folder, contacts, run)


@dataclass(frozen=True)
class _Job:
    item: Input
    source: FileSource
    plan: Plan
    settings: Settings
    identity: Record
    workspace: Workspace
    workers: Workers  # threads of this process
    progress: Progress
    seconds: dict[str, float] = field(default_factory=dict)

    def run(self, tile: Shape) -> tuple[np.recarray, Run]:
        workspace, scene, place = self.workspace, self.source.scene, self.source.georeference
        scores_path, overview = workspace.staged(folder.SCORES), Overview(scene)
        with self._journal() as journal:
            facts = self._description() | self._score(journal, overview, tile)
            with self._timed("score_tif"):
                coverage, counts = pyramid.write_scores(
                    scores_path, scene.shape, place, journal, self.workers, self.progress
                )
        with self._timed("deliverables"), SavedScores(scores_path, place) as scores:
            run = Run(
                **facts,
                searched_pixels=coverage.pixels,
                searched_km2=coverage.km2(place),
                distribution=distribution.bars(counts),
                fingerprint=overview.fingerprint(),
            )
            workspace.staged(folder.OVERVIEW).write_bytes(picture := overview.jpeg(coverage))
            polygons, partly = coverage.polygons(place)
            if place.is_on_earth:
                features = geojson.area_features(polygons, place.crs, display_name(self.item.name))
                geojson.write(workspace.staged(folder.SEARCHED), features)
            found = Findings(run, scores, picture, geopackage.areas(polygons, partly), self.source)
            contacts, run = deliver(
                found, self.settings.selection, workspace, self.workers, self.progress
            )
        run = replace(
            run, seconds=self.seconds, finished=datetime.now(UTC).isoformat("T", "seconds")
        )
        log.debug("%s: seconds %s; in tiles %s", self.item.given, self.seconds, run.tile_seconds)
        run.write(workspace.staged(folder.RECORD))
        workspace.publish(folder.RESULTS)
        workspace.clear()
        return contacts, run

    @contextmanager
    def _journal(self) -> Iterator[Journal]:
        path = self.workspace.path / _JOURNAL
        try:
            with closing(Journal(path)) as journal:
                yield journal
        except BaseException:
            if not (path.exists() and path.stat().st_size):
                self.workspace.clear()  # there is nothing to resume
            raise

    def _score(self, journal: Journal, overview: Overview, tile: Shape) -> Record:
        """Score the tiles that the journal lacks."""
        machine, files, grid = self.settings.machine, self.identity["files"], self.plan.grid
        done = set()
        counts = no_counts()
        for window, tile_counts, samples in journal.replay():
            counts += tile_counts
            done.add(window)
            overview.add(window, samples)
        source: Source = self.source
        if machine.cluster is not None:
            source = Reopened(self.item.name, self.settings.reading, source.scene, files)
            source.check(machine.cluster)
        workers = machine.cluster or self.workers
        runner = Runner(source, machine.backend, tile, workers, self.progress, machine.devices)
        to_do = [window for window in runner.windows() if window not in done]
        check_space(self.workspace.path, self.source, to_do, int(journal.blocks[:, 3].sum()))
        if done:
            log.info("%s: resuming, with %d tiles finished", self.item.given, len(done))
        log.debug(
            "%s: %s on %s, in tiles of %d x %d, with %d at once, in about %s",
            *(self.item.given, self.plan.method, machine.backend.name, *grid.tile),
            *(workers.count, in_words(self.plan.peak)),
        )

        detector, spent = self.plan.detector, np.zeros(3)
        with self._timed("fitting"):
            detector = replace(runner, tile=grid.tile).fit(detector)
        with self._timed("scoring"):
            task = TileTask(source, machine.devices, detector, grid.tile)
            for scored in each(workers, self.progress, "scoring", task, to_do):
                journal.add(scored)
                overview.add(scored.window, scored.samples)
                counts += scored.counts
                spent += scored.seconds
        if record.stamps(files) != files:
            raise InputError("changed while it was being searched; run again")
        place, scene = self.source.georeference, self.source.scene
        summary = SearchSummary.of(
            self.plan.method,
            self.source.interpretation,
            detector,
            counts,
            place.pixel_metres(scene.shape),
            place.warnings,
        )
        return {
            "summary": summary,
            "default_threshold": detector.threshold,
            "separation": in_source_pixels((detector.separation,) * 2, detector, scene),
            "spectra": spectra.describe(self.source, detector),
            "tile": tile,
            "tiles_scored": len(to_do),
            "tiles_resumed": len(done),
            "tile_seconds": dict(
                zip(("read", "compute", "write"), spent.round(3).tolist(), strict=True)
            ),
        }

    def _description(self) -> Record:
        scene, crs = self.source.scene, self.source.georeference.crs
        return {
            "input": self.item.name,
            "shape": scene.shape,
            "bands": self.source.bands,
            "nodata": self.settings.reading.nodata,
            "crs": crs.to_string() if crs else None,
            "placement": self.source.georeference.record(),
            "method": self.plan.method,
            "options": self.plan.options,
            "backend": self.settings.machine.backend.name,
            "estimated_memory": self.plan.peak,
            "identity": self.identity,
        }

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = round(time.perf_counter() - started, 3)
