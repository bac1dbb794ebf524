"""Results folders, each paired with its labels."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ..api.evaluation import Case
from ..errors import InputError
from ..io.gdal import explained, open_dataset
from ..io.georeference import Georeference
from ..io.labels import label_files, read_labels
from ..io.scores import reading_scores
from ..truth import Truth
from .folder import RECORD, SCORES
from .inputs import PathLike

log = logging.getLogger(__name__)


def folder_cases(
    paths: Sequence[PathLike], labels: PathLike | None, pixel_area: float | None
) -> Iterator[Case]:
    folders = list(dict.fromkeys(folder for path in paths for folder in _results_in(Path(path))))
    records = [json.loads((folder / RECORD).read_text()) for folder in folders]
    files = label_files([Path(record["input"]) for record in records], labels)
    if unlabelled := files.count(None):
        log.warning(
            "%d of %d images have no label file, and count as empty", unlabelled, len(files)
        )
    for folder, record, file in zip(folders, records, files, strict=True):
        scores, separation = folder / SCORES, tuple(record["separation"])
        with explained(InputError, f"{scores}: cannot be read"), open_dataset(scores) as dataset:
            shape, place = dataset.shape, Georeference.of(dataset)
        truth = read_labels(file, shape, place, separation) if file else Truth.from_boxes(shape, [])
        metres = place.pixel_metres(shape)
        yield Case(
            partial(reading_scores, scores),
            truth,
            separation,
            math.prod(metres) if metres else pixel_area,
        )


def _results_in(path: Path) -> list[Path]:
    records = [*path.glob(RECORD)] or sorted(path.glob(f"[!.]*/{RECORD}"))
    if not records:
        raise InputError(f"{path}: holds no results of `gpuanom detect`")
    return [record.parent.resolve() for record in records]
