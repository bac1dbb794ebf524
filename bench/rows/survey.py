"""Files, contacts, training, evaluation and the subcommands."""

from __future__ import annotations

import io
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import numpy as np

import gpuanom
from gpuanom import cli
from gpuanom.survey.simulation import simulate

from ..cases import (
    MEGAPIXEL,
    QUARTER,
    Case,
    Input,
    Shape,
    Trial,
    on_the_host,
    varied,
    varied_on_the_host,
)
from ..peers import survey as peers

_OUT = "-o {out} --overwrite --backend {backend}"
_file = partial(Case, dtype="uint8", nodata=True)


def detect(given: Input, **options: Any) -> Trial:
    call = partial(gpuanom.detect, output=given.folder, overwrite=True, **options)
    path = simulate(given.folder, given.shape, targets=8).seabed
    entries = {"GDAL, OpenCV": partial(peers.detect, path, given.folder / "peer.tif")}
    return Trial(path, call, 0, {} if options else entries, lambda x: x[0].contacts.score, 1e-2)


def select_contacts(given: Input) -> Trial:
    (result,) = gpuanom.detect(simulate(given.folder, given.shape).seabed, given.folder)
    return Trial(result.folder, on_the_host(gpuanom.select_contacts, top=50))


def find_contacts(given: Input, threshold: float = 3.5, separation: int = 20) -> Trial:
    scores, options = given.noise(), {"threshold": threshold, "separation": separation}
    entries = {"OpenCV, SciPy": partial(peers.contacts, scores, **options)}
    call = on_the_host(gpuanom.find_contacts, **options)
    return Trial(scores, call, 1, entries, lambda found: found.score)


def evaluate(given: Input) -> Trial:
    rows, cols = np.ogrid[: given.shape[0], : given.shape[1]]
    truth = (rows % 150 < 12) & (cols % 170 < 20)
    scores = given.noise() + truth
    entries = {"scikit-learn, the AUC alone": partial(peers.auc, scores, truth)}
    return Trial(scores, on_the_host(gpuanom.evaluate, truth=truth), 0, entries, lambda x: x.auc)


def train(given: Input, method: str = "sonar") -> Trial:
    corners = np.random.default_rng(0).integers(np.subtract(given.shape, 20), size=(40, 2))
    boxes = np.hstack([corners, corners + 20])
    return Trial(given.speckle(), partial(gpuanom.train, labels=boxes, method=method))


def command(given: Input, line: str) -> Trial:
    """A subcommand, after start-up. Mosaics have a ragged border of nodata."""
    names = {"out": given.folder / "out", "rows": given.shape[0], "cols": given.shape[1]}
    if "{seabed}" in line or "{results}" in line:
        made = simulate(given.folder, given.shape, targets=2)
        names |= {"seabed": made.seabed, "truth": made.truth}
    if "{results}" in line:
        names["results"] = gpuanom.detect(made.seabed, given.folder)[0].folder

    def call(_: Any, backend: str) -> None:
        words = [word.format(backend=backend, **names) for word in line.split()]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            if cli.run(words):
                raise RuntimeError(errors.getvalue())

    return Trial(names.get("seabed"), call)


def _command(line: str, shape: Shape) -> Case:
    options, every = {"line": line}, "{backend}" in line
    subject = f"gpuanom {line.split()[0]}"
    return Case(subject, "usual", command, shape, "uint8", True, options, 2, every)


CASES = [
    *varied("train", train, QUARTER, {"method": "ar-arch"}),
    _file("detect", "usual", detect, (1280, 1280), every_backend=True),
    _file("detect", "small", detect, (416, 416)),
    _file("detect", "large", detect, (4048, 4048)),
    _file("detect", "untuned", detect, (777, 2101), options={"target_size": 31, "top": 40}),
    *varied_on_the_host("find_contacts", find_contacts, MEGAPIXEL, threshold=0, separation=7),
    *varied_on_the_host("evaluate", evaluate, QUARTER),
    Case("select_contacts", "usual", select_contacts, MEGAPIXEL, nodata=True),
    _command(f"demo {_OUT}", (768, 1280)),
    _command(f"detect {{seabed}} {_OUT}", MEGAPIXEL),
    _command("contacts {results} --top 50", MEGAPIXEL),
    _command("evaluate {results} --labels {truth}", MEGAPIXEL),
    _command(f"train {{seabed}} --labels {{truth}} {_OUT}", MEGAPIXEL),
    _command(f"simulate --size {{rows}} {{cols}} {_OUT}", MEGAPIXEL),
    _command(f"spectrum {{seabed}} --levels 2 {_OUT}", (256, 256)),
    _command("doctor", (1, 1)),
]
