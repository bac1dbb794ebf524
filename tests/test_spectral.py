"""The spectral methods on arrays."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from functools import cache

import numpy as np
import pytest
from scipy.io import loadmat

import gpuanom
from gpuanom.arrays import to_host
from gpuanom.backend import select
from gpuanom.detectors import build_detector
from gpuanom.ops.spectra import project, scatter_about, squared_distances
from gpuanom.tables import Tables
from gpuanom.tiling.executor import Workers
from gpuanom.tiling.loading import Loader
from gpuanom.tiling.runner import Runner
from gpuanom.tiling.source import ArraySource
from gpuanom.window import Window

from .support import spectral as oracles
from .support.scenes import assert_close
from .support.spectral import cube

METHODS = ["semip", "rx", "local-rx", "pca", "est", "fld"]


def score(values, method=None, **options):
    return gpuanom.score(values, method, band_axis=2, **options)


def holed(bands=12):
    values = cube((17, 37), bands)
    values[:3, :5] = values[12, 20:24] = values[8, 8, 3] = np.nan
    return values


@cache
def expected(method):
    if method == "semip":
        single = oracles.everywhere(oracles.semip, oracles.semip_features(holed(20)))
        return oracles.everywhere(oracles.pooled, single[..., None])
    if method == "local-rx":
        return oracles.everywhere(oracles.local_rx, oracles.components(holed(20), 16)[0])
    if method == "rx":
        return (oracles.components(holed(20), "all")[0] ** 2).sum(axis=2)
    return oracles.everywhere(oracles.dual_window, oracles.components(holed(20), 10)[0], method)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_equals_a_plain_loop_at_every_pixel(backend, method):
    found = score(holed(20), method, backend=backend, tile_size=30)
    assert found.dtype == np.float32
    assert_close(found, expected(method), 2e-3 if method == "fld" else 1e-4)


def test_local_rx_on_more_bands_than_its_ring_has_pixels(backend):
    values = holed(38)
    found = score(
        values, "local-rx", backend=backend, components="all", target_size=2, ring_width=1
    )
    features = oracles.components(values, "all")[0]
    assert_close(found, oracles.everywhere(oracles.local_rx, features, 5, 3), 1e-4)


def test_semips_windows_follow_the_target_size():
    values = cube((40, 40), targets=[np.s_[15:24, 15:24]])
    found, features = score(values, target_size=9, pooling=0), oracles.semip_features(values)
    for pixel in [(0, 0), (15, 15), (19, 20), (39, 5)]:
        assert found[pixel] == pytest.approx(oracles.semip(features, *pixel, 17), 1e-4, 1e-4)
    assert (
        found[15:24, 15:24].min()
        > 1.5 * score(values, target_size=2, pooling=0)[15:24, 15:24].min()
    )


def test_semip_as_printed(backend):
    values = cube((16, 18), targets=[np.s_[7:10, 7:10]])
    options = {"components": "all", "tau": 0, "statistic": "chi2", "test_size": 3}
    found = score(values, backend=backend, **options)
    for pixel in [(0, 0), (3, 17), (12, 2)]:
        angles = oracles.semip_angles(values.astype(float), *pixel, test_size=3)
        assert found[pixel] == pytest.approx(oracles.logistic_fit(*angles, 0)[2], 1e-3)
    assert found[8, 8] == np.float32(1e30)  # its samples are separated


@pytest.mark.parametrize("name", ["HYDICE_urban", "abu-airport-1"])
def test_rx_equals_spectral_pythons(data, name):
    spectral = pytest.importorskip("spectral")
    values = loadmat(data / "hyperspectral" / f"{name}.mat")["data"]
    np.testing.assert_allclose(score(values, "rx"), spectral.rx(values.astype(float)), rtol=2e-4)


def test_semips_accuracy_on_real_scenes(data):
    from bench.studies.spectral_accuracy import measure

    auc, strict, loose, _, false_alarms = measure(data / "hyperspectral", "semip").mean(axis=0)
    assert auc >= 0.983
    assert strict >= 0.39
    assert loose >= 0.70
    assert 1e-3 < false_alarms < 5e-3


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("bands", [1, 32, 45])
def test_sums_over_spectra(backend, dtype, rng, bands, order):
    spectra = rng.normal(5, 1, (bands, 333)).astype(np.float32).astype(dtype, order=order)
    centre, wanted = spectra[:, 0].copy(), (rng.random(333) < 0.9).astype(dtype)
    weights, gaps = np.tril(rng.normal(size=(min(bands, 20), bands)), 3), spectra - centre[:, None]
    x, c, w = map(backend.upload, (spectra, centre, wanted))
    for found, exact in [
        (backend.run(squared_distances, x, c), (gaps**2).sum(axis=0)),
        (backend.run(scatter_about, c, x, w), np.vstack([gaps * wanted @ gaps.T, gaps @ wanted])),
        (backend.run(project, x, Tables(weights, centre), 4, False), (weights @ gaps).clip(-4, 4)),
    ]:
        assert_close(to_host(found), exact, 1e-5 if dtype == np.float32 else 1e-12)


def test_unwanted_pixels_may_hold_anything(backend, rng):
    spectra, wanted = rng.normal(size=(7, 400)).astype(np.float32), rng.random(400) < 0.8
    wanted[128:256] = False
    kept = spectra[:, wanted].astype(np.float64)
    spectra[:, ~wanted] = rng.choice([np.nan, np.inf, -3e38], (7, (~wanted).sum()))
    centre, weights = np.zeros(7, np.float32), wanted.astype(np.float32)
    found = backend.run(scatter_about, *map(backend.upload, (centre, spectra, weights)))
    assert_close(to_host(found), np.vstack([kept @ kept.T, kept.sum(axis=1)]), 1e-5)


@pytest.mark.parametrize("spare", [False, True])
def test_rx_on_many_bands_read_in_several_pieces(rng, spare):
    values = (rng.normal(size=(90, 100, 150)).cumsum(axis=2) + 50).astype(np.float32)
    values[30:50, :70] = np.nan
    gaps = values.reshape(-1, 150) - np.nanmean(values, axis=(0, 1), dtype=np.float64)
    precision = np.linalg.inv(np.cov(gaps[~np.isnan(gaps[:, 0])].T))
    if spare:
        values = np.dstack([values, 2 * values[..., 9], values[..., 70]])
    exact = (gaps @ precision * gaps).sum(axis=1).reshape(90, 100)
    assert_close(score(values, "rx"), exact, 1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_tiling_threads_and_layout_change_nothing(seed):
    rng, method = np.random.default_rng(seed), METHODS[seed]
    values = cube(tuple(rng.integers(25, 60, 2)), seed=seed)
    mask, tile = rng.random(values.shape[:2]) < 0.9, int(rng.integers(9, 30))
    by_band = np.moveaxis(values, 2, 0).astype(">f8", order=rng.choice(["C", "F"]))
    by_band.flags.writeable = False
    found = gpuanom.score(by_band, method, mask=mask, band_axis=0, tile_size=tile, jobs=3)
    assert_close(found, score(np.where(mask[..., None], values, np.nan), method), 1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_dead_constant_and_duplicated_bands_change_nothing(method):
    values = cube()
    extra = [np.full(values.shape[:2], x) for x in (0, 0.1, np.nan)]
    padded = np.dstack([extra[0], values, values[..., 4], *extra[1:], values[..., 0]])
    assert_close(score(padded, method), score(values, method), 1e-4)


def test_rx_ignores_bands_that_others_determine():
    values = cube()
    padded = np.dstack([0.3 * values[..., 1] + 0.7 * values[..., 2], values, 3 * values[..., 5]])
    assert_close(score(padded, "rx"), score(values, "rx"), 1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gain", [1e-20, 1e20])
def test_gain_changes_nothing(method, gain):
    assert_close(score((cube() + 500) * np.float32(gain), method), score(cube(), method), 1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("wild", [1e6, -3.4e38])
@pytest.mark.parametrize("bands", [slice(None), 3])
def test_a_wild_pixel_changes_no_score_beyond_its_window(method, wild, bands):
    values, far = cube(), np.ones((24, 40), bool)
    values[10, 8, bands], far[2:19, :17] = wild, False
    found = score(values, method, tile_size=20)
    values[10, 8] = np.nan
    assert_close(found[far], score(values, method)[far], 1e-3)
    assert np.isfinite(found).all()


@pytest.mark.parametrize(
    ("method", "fill"), [("semip", -9999), ("local-rx", -9999), ("pca", 65535), ("rx", -3.4e38)]
)
def test_untagged_fill_changes_no_score_beyond_its_windows(backend, method, fill):
    values = cube((24, 60), targets=[(9, 45)])
    values[:, :32] = fill
    found = score(values, method, tile_size=30, backend=backend)
    values[:, :32] = np.nan
    assert_close(found[:, 41:], score(values, method)[:, 41:], 1e-3)


def test_flat_pixels_within_the_scenes_range_count():
    values = cube()
    values[:5], values[5:7] = 1, 1500  # zero in every band would be a border
    assert_close(score(values, "rx"), (oracles.components(values, "all")[0] ** 2).sum(axis=2), 1e-4)


def test_one_saturated_value_changes_no_score_beyond_its_window():
    values = cube(bands=175)
    values[10, 8, 50] = 32767
    found = score(values)
    values[10, 8] = np.nan
    assert_close(found[:, 17:], score(values)[:, 17:], 1e-4)


@pytest.mark.parametrize("name", ["numba", "numpy"])
def test_a_wild_patch_breaks_no_factorisation(name):
    values = cube()
    values[8:15, 8:15] = -3.4e38
    for method, options in [("local-rx", {"shrinkage": 1e-3}), ("fld", {}), ("pca", {})]:
        assert np.isfinite(score(values, method, backend=name, **options)).all()


def test_the_kernels_agree_on_narrow_vectors():
    script = """
import numpy as np, gpuanom
from tests.support.spectral import cube
for method in ("semip", "local-rx"):
    a, b = (gpuanom.score(cube(), method, band_axis=2, backend=x) for x in ("numba", "numpy"))
    np.testing.assert_allclose(a, b, atol=1e-4 * b.max())
"""
    narrow = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert subprocess.run([sys.executable, "-c", script], env=narrow).returncode == 0


@pytest.mark.parametrize("method", METHODS)
def test_scenes_with_nothing_to_search(method):
    for values in (
        np.full((20, 20, 5), 0.1),
        np.full((20, 20, 5), np.nan),
        cube((1, 1), targets=()),
        cube().astype(float) * 1e-43,  # too faint for float32
    ):
        assert np.isnan(score(values, method)).all()
    assert np.isnan(score(cube((10, 10), targets=()), method)).all() == (method != "rx")


def test_a_lone_target_on_a_constant_background_is_found():
    values = np.ones((30, 30, 5))
    values[12, 17, 2] = 2
    for method in ("semip", "rx", "local-rx"):
        assert np.unravel_index(np.argmax(score(values, method)), (30, 30)) == (12, 17)


def test_too_few_pixels_are_refused_or_regularised():
    values = cube((16, 16), 300, [(8, 8)])
    with pytest.raises(gpuanom.InputError, match=r"256 valid pixels are too few .* 300 bands"):
        score(values, "rx")
    for method, options in [("semip", {}), ("rx", {"components": 8}), ("local-rx", {})]:
        assert np.argmax(score(values, method, **options)) == 8 * 16 + 8


def test_a_pixel_with_too_little_background_is_not_searched():
    mask = np.zeros((24, 40), bool)
    mask[:, :15] = mask[10:13, 30:33] = True
    for method in ("semip", "local-rx", "est"):
        searched = np.isfinite(score(cube(), method, mask=mask))
        assert searched[:, :15].all()
        assert not searched[:, 15:].any()


def contacts_by_default(values, method, **options):
    detector = build_detector(method, ArraySource(values, None, 2).scene, options)
    rule = {"threshold": detector.threshold, "separation": detector.separation}
    found = gpuanom.find_contacts(score(values, method, **options), **rule)
    return sorted(found[["row", "col"]].tolist())


@pytest.mark.parametrize("method", ["semip", "rx", "local-rx"])
def test_the_default_threshold_finds_the_targets_alone(method):
    targets = [(9, 21), (40, 50)]
    assert contacts_by_default(cube((60, 70), targets=targets), method) == targets


@pytest.mark.parametrize("method", ["semip", "rx", "local-rx"])
@pytest.mark.parametrize("bands", [1, 2, 4])
def test_the_default_threshold_suits_few_bands(method, bands):
    values = np.random.default_rng(0).normal(100, 5, (90, 90, bands))
    values[40, 50] = 160
    assert contacts_by_default(values, method) == [(40, 50)]


@pytest.mark.parametrize(
    "options",
    [{"tau": 0.05}, {"tau": 1}, {"statistic": "chi2"}, {"components": "all", "tau": 0.1}],
)
def test_semips_threshold_follows_its_options(options):
    assert contacts_by_default(cube((60, 60), 30), "semip", **options) == [(9, 21)]


def test_a_target_at_the_edge_of_a_swath_scores_as_it_does_inside():
    values = cube((60, 60), 30, [(30, 30)])
    inside = score(values)[30, 30]
    values[:, :30] = np.nan
    assert score(values)[30, 30] == pytest.approx(inside, 0.1)
    assert contacts_by_default(values, "semip") == [(30, 30)]


def test_a_target_of_the_full_size_is_one_contact():
    assert len(contacts_by_default(cube((60, 60), 20, [np.s_[23:28, 30:35]]), "semip")) == 1


@pytest.mark.parametrize("name", ["numba", "numpy"])
@pytest.mark.parametrize(
    ("method", "bands", "options"),
    [
        ("semip", 4, {}),
        ("semip", 100, {}),
        ("semip", 40, {"components": "all"}),
        ("rx", 100, {}),
        ("local-rx", 30, {}),
        ("fld", 30, {}),
    ],
)
def test_declared_memory_covers_the_measured_peak(name, method, bands, options):
    side = 128
    values = cube((side, side), bands).astype(np.float64)
    values[0, 0] = np.nan
    source = ArraySource(values, None, 2)
    detector = build_detector(method, source.scene, options)
    score(values[:16, :16], method, backend=name, **options)  # compiles
    runner = Runner(source, select(name), (side, side), Workers(None, 1))
    tracemalloc.start()
    fitted = runner.fit(detector)
    with runner.backend.active():
        Loader(source, fitted.view, runner.backend).scores(
            Window(0, 0, side, side), fitted.halo, fitted.score
        )
    peak = tracemalloc.get_traced_memory()[1] / side**2
    tracemalloc.stop()
    assert peak <= detector.bytes_per_pixel
    assert name == "numba" or peak > detector.bytes_per_pixel / 3  # the array code needs the most


def test_lazy_cubes_are_read_in_whole_chunks():
    class Chunked:
        shape, dtype, chunks = (64, 96, 12), np.dtype("f4"), (32, 32, 12)

        def __getitem__(self, index):
            reads.append(values[index].shape[:2])
            return values[index]

    values, reads = cube((64, 96)), []
    assert_close(score(Chunked(), "rx"), score(values, "rx"), 1e-5)
    assert reads == [(1, 96)] + [(32, 32)] * 12


@pytest.mark.parametrize("method", METHODS)
def test_fitted_detectors_can_be_sent_to_other_processes(method):
    source = ArraySource(cube(), None, 2)
    runner = Runner(source, select("numpy"), (24, 40), Workers(None, 1))
    detector = build_detector(method, source.scene, {})
    pickle.dumps(detector.next_pass())
    ((_, found),) = runner.scores(pickle.loads(pickle.dumps(runner.fit(detector))), on_host=True)
    assert_close(found, score(cube(), method), 1e-3)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("semip", {"components": 0}, "components must be"),
        ("semip", {"statistic": "lr"}, "divergence or chi2"),
        ("semip", {"tau": -1}, "tau must be"),
        ("semip", {"test_size": 2}, "odd number from 1 to 9"),
        ("semip", {"target_size": 51}, "1 to 50 pixels"),
        ("rx", {"target_size": "2m"}, "number of pixels"),
        ("local-rx", {"shrinkage": 0}, "shrinkage must be"),
        ("local-rx", {"ring_width": 0}, "ring_width must be"),
        ("pca", {"test_size": 1}, "at least 3"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises(gpuanom.OptionError, match=message):
        score(cube(), method, **options)
