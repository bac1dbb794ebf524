"""Results folders, each paired with its labels."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ..api.contacts import Reader
from ..api.evaluation import Case
from ..errors import InputError
from ..io.georeference import Georeference
from ..io.labels import label_files, read_labels
from ..io.scores import SavedScores
from ..truth import Truth
from .run.inputs import PathLike
from .store.folder import RECORD, SCORES
from .store.record import read_run

log = logging.getLogger(__name__)


def folder_cases(
    paths: Sequence[PathLike], labels: PathLike | None, pixel_area: float | None
) -> Iterator[Case]:
    folders = list(dict.fromkeys(folder for path in paths for folder in _results_in(Path(path))))
    records = [read_run(folder) for folder in folders]
    files = label_files([Path(record["input"]) for record in records], labels)
    if unlabelled := files.count(None):
        log.warning(
            "%d of %d images have no label file, and count as empty", unlabelled, len(files)
        )
    for folder, record, file in zip(folders, records, files, strict=True):
        with SavedScores(folder / SCORES) as scores:
            shape, place = scores.scene.shape, scores.georeference
        separation = tuple(record["separation"])
        truth = read_labels(file, shape, place, separation) if file else Truth.from_boxes(shape, [])
        metres = place.pixel_metres(shape)
        yield Case(
            partial(_reading, folder, place),
            truth,
            separation,
            math.prod(metres) if metres else pixel_area,
        )


@contextmanager
def _reading(folder: Path, place: Georeference) -> Iterator[Reader]:
    with SavedScores(folder / SCORES, place) as scores:
        yield scores.values


def _results_in(path: Path) -> list[Path]:
    records = [*path.glob(RECORD)] or sorted(path.glob(f"[!.]*/{RECORD}"))
    if not records:
        raise InputError(f"{path}: holds no results of `gpuanom detect`")
    return [record.parent.resolve() for record in records]
