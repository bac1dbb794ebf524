"""Simulating and fitting the AR-ARCH model, and its detector."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpuanom
from gpuanom.ops.synthesis import ar_response
from gpuanom.stencil import Order

from ..cases import (
    MEGAPIXEL,
    MOSAIC,
    Case,
    Input,
    Trial,
    no_gaps,
    on_avx2,
    peer_needs_no_gaps,
    varied,
)
from ..peers import ar_arch as peers
from ..peers.glrt import orthonormal
from .glrt import correlation_operations

ARCH, AR = [0.05, 0.01, 0.07, 0.04], [0.1, 0.02, 0.15, 0.02]


def _clutter(given: Input) -> np.ndarray:
    return gpuanom.simulate_arch(given.shape, 1, ARCH, rng=0)


def simulate_arch(given: Input, num_iter: int | None = 15) -> Trial:
    import jax

    synthesise = partial(gpuanom.simulate_arch, given.shape, 1, ARCH, num_iter=num_iter)
    if num_iter is None:
        return Trial(None, _from_nothing(synthesise, noise="gaussian", rng=0))
    noise = np.random.default_rng(0).uniform(-1.73, 1.73, given.shape).astype(given.dtype)
    held, forms = jax.device_put(noise), peers.jax_synthesis(1.0, ARCH, num_iter)
    entries = {name: lambda run=run: run(held).block_until_ready() for name, run in forms.items()}
    return Trial(
        noise, lambda x, backend: synthesise(noise=x, backend=backend), 13 * num_iter, entries
    )


def _from_nothing(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return lambda _, backend: function(backend=backend, **options)


def ar_arch(given: Input, paper: bool = True) -> Trial:
    image = given.like(80 + 10 * gpuanom.simulate_ar(_clutter(given), AR))
    call = partial(gpuanom.score, method="ar-arch")
    if not paper:
        return Trial(image, call)
    rng = np.random.default_rng(0)
    basis = np.stack([orthonormal(rng, 10, 16, 16) for _ in range(7)])
    entries = {"PyWavelets, OpenCV": lambda: peers.paper_detector(image.astype("f4"), basis)}
    operations = 7 * (correlation_operations(10, 16, 16) + 2 * 14 * 15 + 4 * 6 * 7)
    return Trial(image, partial(call, paper=True, basis=basis), operations, entries, tolerance=2e-2)


def fit_ar(given: Input, **options: Any) -> Trial:
    image = given.like(gpuanom.simulate_ar(_clutter(given), AR))
    if options:
        return Trial(image, partial(gpuanom.fit_ar, **options))
    entries = {"NumPy": lambda: peers.half_planes(image, 2, None, 32)[1:]}
    call = partial(gpuanom.fit_ar, method="half-plane")
    return Trial(image, call, 2 * 14 * 15, entries, lambda model: model.coef, 1e-2)


def fit_arch(given: Input, **options: Any) -> Trial:
    x = given.like(_clutter(given))
    if options:
        return Trial(x, partial(gpuanom.fit_arch, **options))
    entries = {"NumPy, OpenCV": partial(peers.two_stage_arch, x)}
    call = partial(gpuanom.fit_arch, method="tsls")
    return Trial(x, call, 4 * 6 * 7, entries, lambda model: model.coef, 1e-2)


def simulate_ar(given: Input, coef: list[float] = AR) -> Trial:
    import cv2
    from scipy.signal import oaconvolve

    noise = given.noise()
    taps = ar_response(Order(1, 1), np.array(coef)).filters[0].astype(given.dtype)
    entries = {
        "OpenCV": partial(cv2.filter2D, noise, -1, taps, borderType=cv2.BORDER_CONSTANT),
        "SciPy": partial(oaconvolve, noise, taps, "same"),
    }
    operations = correlation_operations(1, *np.minimum(taps.shape, 63).tolist())
    return Trial(noise, partial(gpuanom.simulate_ar, coef=coef), operations, entries)


def implant(given: Input, chip: tuple[int, int] = (16, 16)) -> Trial:
    rng, image = np.random.default_rng(0), given.noise()
    places = rng.integers(20, np.subtract(given.shape, 20), (image.size // 10_000, 2))
    chips = rng.random(chip).astype(given.dtype)
    entries = {"NumPy": partial(peers.implant, image, chips, places)}
    return Trial(image, partial(gpuanom.implant, chips=chips, places=places), 0, entries)


CASES = [
    *no_gaps("simulate_arch", simulate_arch, MOSAIC, {"num_iter": 7}, target=5),
    Case("simulate_arch", "Gaussian", simulate_arch, MEGAPIXEL, options={"num_iter": None}),
    *peer_needs_no_gaps("score ar-arch", ar_arch, MEGAPIXEL, {"paper": False}, target=5),
    *peer_needs_no_gaps("fit_ar", fit_ar, MEGAPIXEL, {"order": "bic"}),
    *peer_needs_no_gaps("fit_arch", fit_arch, MEGAPIXEL, {"order": (2, 1)}),
    *no_gaps("simulate_ar", simulate_ar, MEGAPIXEL, {"coef": [0.04, 0, 0.09, 0]}),
    *varied("implant", implant, MEGAPIXEL, {"chip": (31, 9)}),
]
CASES.append(on_avx2(CASES[0]))
