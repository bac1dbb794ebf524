"""For each thing that is timed: its input, its call, its peers and its count of operations.

Operations are the additions and multiplications of the leanest known method, for one item.
Where none are given, the floor is that of the bytes alone. The local spectral methods count only
their projection.
"""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuanom
from gpuanom import cli
from gpuanom.detectors.sonar import NATIVE_SIZE
from gpuanom.ops.synthesis import ar_response
from gpuanom.stencil import Order
from gpuanom.survey.simulation import simulate

from . import ar_arch_peers, glrt_peers, lsw_peers, peers, sonar_peers, spectral_peers
from .texture_scenes import checkerboard

ARCH, AR = [0.05, 0.01, 0.07, 0.04], [0.1, 0.02, 0.15, 0.02]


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

    def arch(self) -> np.ndarray:
        return gpuanom.simulate_arch(self.shape, 1, ARCH, rng=0)


@dataclass(frozen=True)
class Trial:
    data: Any
    call: Callable[..., Any]  # of the data, with ``backend=``
    operations: float = 0
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    answer: Callable[[Any], Any] = lambda result: result  # the part that peers give too
    tolerance: float = 1e-3  # as a share of the largest value


def _on_the_host(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return lambda data, backend: function(data, **options)


def _correlation_operations(count: int, rows: int, cols: int) -> float:
    """Direct, or by split-radix FFTs of the best size."""
    by_fft = (
        ((count + 1) * 4 * math.log2(n) + 3 * count) * n * n / ((n + 1 - rows) * (n + 1 - cols))
        for n in (64, 128, 256)
    )
    return min(2 * count * rows * cols, *by_fft) + 2 * count


def chip_glrt(given: Input, chips: tuple[int, int, int] = (10, 16, 16)) -> Trial:
    image = given.noise()
    basis = glrt_peers.orthonormal(np.random.default_rng(0), *chips).astype(given.dtype)
    finite, entries = np.nan_to_num(image), {}
    for library in (glrt_peers.scipy, glrt_peers.opencv, glrt_peers.pytorch):
        entries |= library(finite, basis)

    def around_gaps(entry: Callable[[], Any]) -> np.ndarray:
        missing = np.isnan(image)
        finite[missing] = 0
        energy = np.asarray(entry())
        energy[missing] = np.nan
        return energy

    if given.nodata:
        entries = {name: partial(around_gaps, entry) for name, entry in entries.items()}
    call = partial(gpuanom.chip_glrt, basis=basis)
    return Trial(image, call, _correlation_operations(*chips), entries)


def simulate_arch(given: Input, num_iter: int | None = 15) -> Trial:
    import jax

    simulate = partial(gpuanom.simulate_arch, given.shape, 1, ARCH, num_iter=num_iter)
    if num_iter is None:
        return Trial(None, _from_nothing(simulate, noise="gaussian", rng=0))
    noise = np.random.default_rng(0).uniform(-1.73, 1.73, given.shape).astype(given.dtype)
    held, forms = jax.device_put(noise), ar_arch_peers.jax_synthesis(1.0, ARCH, num_iter)
    entries = {name: lambda run=run: run(held).block_until_ready() for name, run in forms.items()}
    return Trial(
        noise, lambda x, backend: simulate(noise=x, backend=backend), 13 * num_iter, entries
    )


def _from_nothing(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return lambda _, backend: function(backend=backend, **options)


def semip_test(given: Input, samples: tuple[int, int] = (104, 104)) -> Trial:
    pair = spectral_peers.angle_samples(math.prod(given.shape))
    pair = tuple(x[:, :n].astype(given.dtype) for x, n in zip(pair, samples, strict=True))
    return Trial(
        pair,
        lambda pair, backend: gpuanom.semip_test(*pair, tau=0.2, backend=backend),
        22 * sum(samples) * spectral_peers.NEWTON_STEPS,
        {"JAX": spectral_peers.jax_fit(*pair, tau=0.2)},
        lambda fit: fit.divergence,
    )


def lsw_solve(given: Input, levels: int = 4) -> Trial:
    spectrum = checkerboard(max(given.shape), levels)[:, : given.shape[0], : given.shape[1]]
    image = given.like(gpuanom.simulate_lsw(spectrum, rng=0))
    data = gpuanom.lsw_periodogram(image, levels=levels)
    solve = partial(gpuanom.lsw_solve, matrix=gpuanom.lsw_matrix(levels), tv_weight=20)
    in_jax = partial(solve, data, backend=lsw_peers.jax_backend())
    entries = {"JAX": lambda: in_jax().spectrum}
    operations = solve(data).num_iter * len(data) * (2 * len(data) + 25)
    return Trial(data, solve, operations, entries, lambda solution: solution.spectrum, 1e-2)


def sonar(given: Input, **options: Any) -> Trial:
    image, call = given.speckle(), partial(gpuanom.score, method="sonar", **options)
    operations = _correlation_operations(16, 15, 15) + 16 * 12
    if "waterfall" in options:
        return Trial(image, call, _correlation_operations(3, 15, 15) + 3 * 12)
    if "target_size" in options:
        shrink = options["target_size"] / NATIVE_SIZE
        entries = {"OpenCV": partial(sonar_peers.score_resized, image, shrink, 1024)}
        return Trial(image, call, operations / shrink**2, entries)

    def in_opencv(tile: int) -> np.ndarray:
        return sonar_peers.score(sonar_peers.opencv(), image.astype("f4", copy=False), tile)

    # The larger tile wins only where the image is about that size.
    tiles = (1024,) if image.size > 4e6 else (512, 1024)
    entries = {f"OpenCV {tile}": partial(in_opencv, tile) for tile in tiles}
    return Trial(image, call, operations, entries)


def ar_arch(given: Input, paper: bool = True) -> Trial:
    image = given.like(80 + 10 * gpuanom.simulate_ar(given.arch(), AR))
    call = partial(gpuanom.score, method="ar-arch")
    if not paper:
        return Trial(image, call)
    rng = np.random.default_rng(0)
    basis = np.stack([glrt_peers.orthonormal(rng, 10, 16, 16) for _ in range(7)])
    entries = {
        "PyWavelets, OpenCV": lambda: ar_arch_peers.paper_detector(image.astype("f4"), basis)
    }
    operations = 7 * (_correlation_operations(10, 16, 16) + 2 * 14 * 15 + 4 * 6 * 7)
    return Trial(image, partial(call, paper=True, basis=basis), operations, entries, tolerance=2e-2)


def texture(given: Input) -> Trial:
    return Trial(given.speckle(), partial(gpuanom.score, method="texture"))


def spectral(method: str, given: Input, bands: int = 175, **options: Any) -> Trial:
    cube, entries = given.like(spectral_peers.mixed_cube(given.shape, bands)), {}
    if method == "rx":
        from spectral import rx

        entries = {"NumPy": partial(peers.rx, np, cube)}
        entries |= {} if given.nodata else {"Spectral Python": partial(rx, cube)}
    call = partial(gpuanom.score, method=method, band_axis=2, **options)
    return Trial(cube, call, 2 * bands * (bands if method == "rx" else 10), entries)


def find_contacts(given: Input, threshold: float = 3.5, separation: int = 20) -> Trial:
    scores, options = given.noise(), {"threshold": threshold, "separation": separation}
    entries = {"OpenCV, SciPy": partial(peers.contacts, scores, **options)}
    call = _on_the_host(gpuanom.find_contacts, **options)
    return Trial(scores, call, 1, entries, lambda found: found.score)


def evaluate(given: Input) -> Trial:
    rows, cols = np.ogrid[: given.shape[0], : given.shape[1]]
    truth = (rows % 150 < 12) & (cols % 170 < 20)
    scores = given.noise() + truth
    entries = {"scikit-learn, the AUC alone": partial(peers.auc, scores, truth)}
    return Trial(scores, _on_the_host(gpuanom.evaluate, truth=truth), 0, entries, lambda x: x.auc)


def fit_ar(given: Input, **options: Any) -> Trial:
    image = given.like(gpuanom.simulate_ar(given.arch(), AR))
    if options:
        return Trial(image, partial(gpuanom.fit_ar, **options))
    entries = {"NumPy": lambda: ar_arch_peers.half_planes(image, 2, None, 32)[1:]}
    call = partial(gpuanom.fit_ar, method="half-plane")
    return Trial(image, call, 2 * 14 * 15, entries, lambda model: model.coef, 1e-2)


def fit_arch(given: Input, **options: Any) -> Trial:
    x = given.like(given.arch())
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
    operations = _correlation_operations(1, *np.minimum(taps.shape, 63).tolist())
    return Trial(noise, partial(gpuanom.simulate_ar, coef=coef), operations, entries)


def implant(given: Input, chip: tuple[int, int] = (16, 16)) -> Trial:
    rng, image = np.random.default_rng(0), given.noise()
    places = rng.integers(20, np.subtract(given.shape, 20), (image.size // 10_000, 2))
    chips = rng.random(chip).astype(given.dtype)
    entries = {"NumPy": partial(peers.implant, image, chips, places)}
    return Trial(image, partial(gpuanom.implant, chips=chips, places=places), 0, entries)


def lsw_matrix(given: Input) -> Trial:
    from gpuanom.ops.lsw import _basis

    def afresh(levels: int) -> np.ndarray:
        _basis.cache_clear()
        return gpuanom.lsw_matrix(levels)

    return Trial(given.shape[0] // 3, _on_the_host(afresh))


def lsw_periodogram(given: Input, levels: int = 4, wavelet: str = "haar") -> Trial:
    image, options = given.noise(), {"levels": levels, "wavelet": wavelet}
    if any(side % 2**levels for side in given.shape):  # which PyWavelets refuses
        return Trial(image, partial(gpuanom.lsw_periodogram, **options))
    call = partial(gpuanom.lsw_periodogram, boundary="periodic", **options)
    return Trial(
        image, call, 15 * levels, {"PyWavelets": partial(peers.periodogram, image, **options)}
    )


def lsw_spectrum(given: Input, **options: Any) -> Trial:
    return Trial(given.speckle(), partial(gpuanom.lsw_spectrum, **options))


def simulate_lsw(given: Input, levels: int = 4, wavelet: str = "haar") -> Trial:
    spectrum = np.ones((3 * levels, *given.shape), given.dtype)
    return Trial(spectrum, partial(gpuanom.simulate_lsw, wavelet=wavelet, rng=0))


def train(given: Input, method: str = "sonar") -> Trial:
    corners = np.random.default_rng(0).integers(np.subtract(given.shape, 20), size=(40, 2))
    boxes = np.hstack([corners, corners + 20])
    return Trial(given.speckle(), partial(gpuanom.train, labels=boxes, method=method))


def detect(given: Input, **options: Any) -> Trial:
    call = partial(gpuanom.detect, output=given.folder, overwrite=True, **options)
    path = simulate(given.folder, given.shape, targets=8).seabed
    entries = {"GDAL, OpenCV": partial(peers.detect, path, given.folder / "peer.tif")}
    return Trial(path, call, 0, {} if options else entries, lambda x: x[0].contacts.score, 1e-2)


def select_contacts(given: Input) -> Trial:
    (result,) = gpuanom.detect(simulate(given.folder, given.shape).seabed, given.folder)
    return Trial(result.folder, _on_the_host(gpuanom.select_contacts, top=50))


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
