"""A small simulated survey, searched and checked against its truth."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...backend import select
from ...io.gdal import open_dataset
from ...io.picture import write_picture
from ..results.folder import publishing
from .detect import Observer, detect
from .simulate import simulate

PICTURE = "demo.png"

_SHAPE = (768, 1280)
_TARGETS = 18
_HIT_PIXELS = 10


@dataclass(frozen=True)
class Outcome:
    targets: int
    found: int
    false_alarms: int
    picture: Path
    results: Path


def run_demo(output: Path, backend: str, overwrite: bool, observer: Observer) -> Outcome:
    chosen = select(backend)  # which fails, if it must, before anything is written
    # So small a seabed is made in less time than its kernels would take to compile.
    made = simulate(output, _SHAPE, targets=_TARGETS, backend="numpy", overwrite=overwrite)
    (result,) = detect(made.seabed, output, backend=chosen, overwrite=overwrite, observer=observer)
    with open_dataset(made.seabed) as dataset:
        image = dataset.read(1)

    targets = np.column_stack([made.targets["row"], made.targets["col"]])
    contacts = np.column_stack([result.contacts.row, result.contacts.col])
    hits = np.linalg.norm(contacts[:, None] - targets, axis=2) <= _HIT_PIXELS
    with publishing(output, [PICTURE], overwrite) as workspace:
        write_picture(workspace.staged(PICTURE), image, contacts)
    found, false_alarms = int(hits.any(axis=0).sum()), int((~hits.any(axis=1)).sum())
    return Outcome(len(targets), found, false_alarms, output / PICTURE, result.folder)
