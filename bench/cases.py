"""What a row of the benchmark is made of: a case, its input and its trial."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Shape = tuple[int, int]
QUARTER, MEGAPIXEL, MOSAIC = (512, 512), (1024, 1024), (2048, 2048)


@dataclass(frozen=True)
class Input:
    shape: tuple[int, int]
    dtype: str
    nodata: bool
    folder: Path  # empty, and removed afterwards

    def like(self, values: np.ndarray) -> np.ndarray:
        """`values` in this precision, with slanted stripes of NaN over a fifth if `nodata`."""
        values = values.astype(self.dtype)
        if self.nodata:
            rows, cols = np.ogrid[: self.shape[0], : self.shape[1]]
            values[(rows + 2 * cols) * 5 // self.shape[1] % 5 == 2] = np.nan
        return values

    def noise(self) -> np.ndarray:
        return self.like(np.random.default_rng(0).standard_normal(self.shape, np.float32))

    def speckle(self) -> np.ndarray:
        return self.like(np.random.default_rng(0).gamma(8, 10, self.shape))


@dataclass(frozen=True)
class Trial:
    """Operations are the additions and multiplications of the leanest known method, for one item.

    Where none are given, the floor is that of the bytes alone.
    """

    data: Any
    call: Callable[..., Any]  # of the data, with ``backend=``
    operations: float = 0
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    answer: Callable[[Any], Any] = lambda result: result  # the part that peers give too
    peers_answer: Callable[[Any], Any] = field(default=lambda result: result, kw_only=True)
    tolerance: float = 1e-3  # as a share of the largest value
    same_work: bool = True  # if not, the peers are a yardstick, and their answers are not compared


@dataclass(frozen=True)
class Case:
    subject: str
    variation: str
    trial: Callable[..., Trial]
    shape: Shape  # its product is the number of items: pixels, or pairs of samples
    dtype: str = "float32"
    nodata: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    target: float = 2  # the least speed-up over the fastest peer, if there is one
    every_backend: bool = False
    cores: int = 1  # with more, the peer is the same call on one
    avx2: bool = False
    backend: str = "auto"

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.variation}"


def _scaled(shape: Shape, area: float, unit: int = 16) -> Shape:
    rows, cols = (round(side * math.sqrt(area) / unit) * unit for side in shape)
    return rows, cols


def varied(
    subject: str,
    trial: Callable[..., Trial],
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


no_gaps = partial(varied, nodata=())  # for functions that take no nodata
peer_needs_no_gaps = partial(varied, nodata=("untuned",))


def varied_on_the_host(
    subject: str, trial: Callable[..., Trial], shape: Shape, **untuned: Any
) -> Iterator[Case]:
    """For functions that take no backend."""
    return (replace(case, every_backend=False) for case in varied(subject, trial, shape, untuned))


def on_the_host(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return lambda data, backend: function(data, **options)


def without_numba(subject: str, trial: Callable[..., Trial], shape: Shape) -> Case:
    """The array code alone may take 1.5 times as long as the trial's peers."""
    return Case(subject, "numpy backend", trial, shape, target=0.67, backend="numpy")


def in_both_columns(case: Case) -> list[Case]:
    """With AVX-512 a headline row aims higher, and runs again with AVX2 only, as on a laptop."""
    laptop = replace(case, variation=f"{case.variation}, AVX2", every_backend=False, avx2=True)
    return [replace(case, target=8), laptop]
