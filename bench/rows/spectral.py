"""The SemiP test and the spectral methods."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import gpuanom

from ..cases import (
    Case,
    Input,
    Shape,
    Trial,
    no_gaps,
    on_avx2,
    varied,
)
from ..peers import spectral as peers
from ..scenes import angle_samples, mixed_cube


def semip_test(given: Input, samples: tuple[int, int] = (104, 104)) -> Trial:
    pair = angle_samples(math.prod(given.shape))
    pair = tuple(x[:, :n].astype(given.dtype) for x, n in zip(pair, samples, strict=True))
    return Trial(
        pair,
        lambda pair, backend: gpuanom.semip_test(*pair, tau=0.2, backend=backend),
        22 * sum(samples) * peers.NEWTON_STEPS,
        {"JAX": peers.jax_fit(*pair, tau=0.2)},
        lambda fit: fit.divergence,
    )


def spectral(method: str, given: Input, bands: int = 175, **options: Any) -> Trial:
    cube, entries = given.like(mixed_cube(given.shape, bands)), {}
    if method == "rx":
        from spectral import rx

        entries = {"NumPy": partial(peers.rx, np, cube)}
        entries |= {} if given.nodata else {"Spectral Python": partial(rx, cube)}
    call = partial(gpuanom.score, method=method, band_axis=2, **options)
    return Trial(cube, call, 2 * bands * (bands if method == "rx" else 10), entries)


def _spectral(method: str, shape: Shape, **untuned: Any) -> Iterator[Case]:
    trial = partial(spectral, method)
    return varied(f"score {method}", trial, shape, {"bands": 37, **untuned})


CASES = [
    *no_gaps("semip_test", semip_test, (128, 160), {"samples": (37, 90)}, target=5),
    *_spectral("rx", (160, 208)),
    *_spectral("semip", (128, 160), target_size=7),
    *_spectral("local-rx", (128, 160), ring_width=3),
    *_spectral("pca", (64, 80), components=7),
    *_spectral("est", (64, 80), components=7),
    *_spectral("fld", (64, 80), components=7),
]
CASES.append(on_avx2(CASES[0]))
