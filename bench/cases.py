"""The table of cases. The variations cover each value of each factor, not every combination."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from . import trials

Shape = tuple[int, int]

HOT_LOOPS = ("chip_glrt", "simulate_arch", "semip_test", "lsw_solve")


@dataclass(frozen=True)
class Case:
    subject: str
    variation: str
    trial: Callable[..., trials.Trial]
    shape: Shape  # its product is the number of items: pixels, or pairs of samples
    dtype: str = "float32"
    nodata: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    target: float = 2  # the least speed-up over the fastest peer, if there is one
    every_backend: bool = False
    cores: int = 1  # with more, the peer is the same call on one
    avx2: bool = False

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.variation}"


def _scaled(shape: Shape, area: float, unit: int = 16) -> Shape:
    rows, cols = (round(side * math.sqrt(area) / unit) * unit for side in shape)
    return rows, cols


def _varied(
    subject: str,
    trial: Callable[..., trials.Trial],
    shape: Shape,
    untuned: dict[str, Any],
    *,
    target: float = 2,
    nodata: tuple[str, ...] = ("large", "untuned"),
) -> Iterator[Case]:
    """The usual size; a tenth, in float64; ten times; and an odd shape with other options."""
    case = partial(Case, subject, trial=trial)
    rows, cols = _scaled(shape, 0.5)
    odd = rows * 2 // 3 + 1, cols * 3 // 2 + 5
    yield case("usual", shape=shape, target=target, every_backend=True)
    yield case("small", shape=_scaled(shape, 0.1), dtype="float64")
    yield case("large", shape=_scaled(shape, 10), nodata="large" in nodata)
    yield case("untuned", shape=odd, nodata="untuned" in nodata, options=untuned)


def _spectral(method: str, shape: Shape, **untuned: Any) -> Iterator[Case]:
    trial = partial(trials.spectral, method)
    return _varied(f"score {method}", trial, shape, {"bands": 37, **untuned})


def _on_the_host(
    subject: str, trial: Callable[..., trials.Trial], shape: Shape, **untuned: Any
) -> Iterator[Case]:
    return (replace(case, every_backend=False) for case in _varied(subject, trial, shape, untuned))


def _chips(chips: tuple[int, int, int]) -> Case:
    name, options = "K={} {}x{}".format(*chips), {"chips": chips}
    return Case("chip_glrt", name, trials.chip_glrt, (1100, 1300), options=options, target=3)


def _command(line: str, shape: Shape) -> Case:
    options, every = {"line": line}, "{backend}" in line
    subject = f"gpuanom {line.split()[0]}"
    return Case(subject, "usual", trials.command, shape, "uint8", True, options, 2, every)


_QUARTER, _MEGAPIXEL, _MOSAIC = (512, 512), (1024, 1024), (2048, 2048)
_OUT = "-o {out} --overwrite --backend {backend}"
_no_gaps = partial(_varied, nodata=())  # for functions that take no nodata
_peer_needs_no_gaps = partial(_varied, nodata=("untuned",))
_file = partial(Case, dtype="uint8", nodata=True)

CASES = [
    *_varied("chip_glrt", trials.chip_glrt, (1200, 1504), {"chips": (7, 9, 11)}, target=5),
    *map(_chips, [(1, 5, 5), (3, 5, 5), (16, 5, 5), (2, 8, 8), (1, 32, 32), (9, 31, 27)]),
    Case("chip_glrt", "two cores", trials.chip_glrt, (4000, 4100), target=1.7, cores=2),
    *_no_gaps("simulate_arch", trials.simulate_arch, _MOSAIC, {"num_iter": 7}, target=5),
    Case("simulate_arch", "Gaussian", trials.simulate_arch, _MEGAPIXEL, options={"num_iter": None}),
    *_no_gaps("semip_test", trials.semip_test, (128, 160), {"samples": (37, 90)}, target=5),
    *_peer_needs_no_gaps("lsw_solve", trials.lsw_solve, (160, 160), {"levels": 3}, target=5),
    *_varied("score sonar", trials.sonar, (1504, 1504), {"waterfall": True}, target=5),
    Case("score sonar", "target size", trials.sonar, _MOSAIC, options={"target_size": 49}),
    Case("score sonar", "two cores", trials.sonar, (3072, 3072), target=1.7, cores=2),
    *_peer_needs_no_gaps("score ar-arch", trials.ar_arch, _MEGAPIXEL, {"paper": False}, target=5),
    *_varied("score texture", trials.texture, (320, 320), {}),
    *_spectral("rx", (160, 208)),
    *_spectral("semip", (128, 160), target_size=7),
    *_spectral("local-rx", (128, 160), ring_width=3),
    *_spectral("pca", (64, 80), components=7),
    *_spectral("est", (64, 80), components=7),
    *_spectral("fld", (64, 80), components=7),
    *_peer_needs_no_gaps("fit_ar", trials.fit_ar, _MEGAPIXEL, {"order": "bic"}),
    *_peer_needs_no_gaps("fit_arch", trials.fit_arch, _MEGAPIXEL, {"order": (2, 1)}),
    *_no_gaps("simulate_ar", trials.simulate_ar, _MEGAPIXEL, {"coef": [0.04, 0, 0.09, 0]}),
    *_varied("implant", trials.implant, _MEGAPIXEL, {"chip": (31, 9)}),
    *_peer_needs_no_gaps("lsw_periodogram", trials.lsw_periodogram, _QUARTER, {"wavelet": "db2"}),
    *_varied("lsw_spectrum", trials.lsw_spectrum, (128, 128), {"levels": 3, "estimator": "K"}),
    *_no_gaps("simulate_lsw", trials.simulate_lsw, (256, 256), {"levels": 3, "wavelet": "db2"}),
    *_varied("train", trials.train, _QUARTER, {"method": "ar-arch"}),
    _file("detect", "usual", trials.detect, (1280, 1280), every_backend=True),
    _file("detect", "small", trials.detect, (416, 416)),
    _file("detect", "large", trials.detect, (4048, 4048)),
    _file("detect", "untuned", trials.detect, (777, 2101), options={"target_size": 31, "top": 40}),
    # These take no backend.
    *_on_the_host("find_contacts", trials.find_contacts, _MEGAPIXEL, threshold=0, separation=7),
    *_on_the_host("evaluate", trials.evaluate, _QUARTER),
    Case("select_contacts", "usual", trials.select_contacts, _MEGAPIXEL, nodata=True),
    Case("lsw_matrix", "usual", trials.lsw_matrix, (12, 12), "float64"),
    Case("lsw_matrix", "large", trials.lsw_matrix, (39, 39), "float64"),
    _command(f"demo {_OUT}", (768, 1280)),
    _command(f"detect {{seabed}} {_OUT}", _MEGAPIXEL),
    _command("contacts {results} --top 50", _MEGAPIXEL),
    _command("evaluate {results} --labels {truth}", _MEGAPIXEL),
    _command(f"train {{seabed}} --labels {{truth}} {_OUT}", _MEGAPIXEL),
    _command(f"simulate --size {{rows}} {{cols}} {_OUT}", _MEGAPIXEL),
    _command(f"spectrum {{seabed}} --levels 2 {_OUT}", (256, 256)),
    _command("doctor", (1, 1)),
]
CASES += [
    replace(case, variation="AVX2", target=3, every_backend=False, avx2=True)
    for case in CASES
    if case.subject in HOT_LOOPS and case.variation == "usual"
]
