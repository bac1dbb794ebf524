"""The LSW model, its solver and its estimators."""

import numpy as np
import pytest
import pywt
from scipy import ndimage, optimize, signal

import gpuanom
from bench.peers import texture as peers
from bench.peers import tv as solvers
from bench.scenes import checkerboard
from gpuanom import ConvergenceError, InputError, OptionError
from gpuanom.arrays import to_host
from gpuanom.backend import select
from gpuanom.ops import lsw, tv, tv_solver
from gpuanom.ops.local_power import filled


def filters(wavelet, levels):
    """Each channel's 2-D filter, built in full."""
    bank = pywt.Wavelet(wavelet)
    low, pairs = np.ones(1), []
    for level in range(levels):
        wide = (signal.upfirdn([1], taps, 2**level) for taps in (bank.rec_lo, bank.rec_hi))
        low, high = (np.convolve(low, taps) for taps in wide)
        pairs.append((low, high))
    return [
        np.outer(p[down], p[across]) for down, across in ((1, 0), (0, 1), (1, 1)) for p in pairs
    ]


def test_the_model_is_ls2ws(backend, dtype, data):
    reference = np.load(data / "reference" / "ls2w_reference.npz")
    for wavelet, levels in [*(("haar", n) for n in range(1, 6)), ("db2", 3)]:
        expected = reference[f"A_{wavelet}_J{levels}"]
        np.testing.assert_allclose(gpuanom.lsw_matrix(levels, wavelet), expected, atol=1e-9)
    image, periodic = reference["image"].astype(dtype), {"boundary": "periodic", "backend": backend}
    for wavelet in ("haar", "db2"):
        found = gpuanom.lsw_periodogram(image, levels=3, wavelet=wavelet, **periodic)
        assert found.dtype == dtype
        np.testing.assert_allclose(found, reference[f"raw_{wavelet}_J3"], atol=2e-5)
    raw = gpuanom.lsw_periodogram(image, levels=5, **periodic)
    corrected = np.tensordot(np.linalg.inv(gpuanom.lsw_matrix(5)), raw, 1)
    np.testing.assert_allclose(corrected, reference["corrected_haar_J5"], atol=2e-5)


@pytest.mark.parametrize("wavelet", ["haar", "db3", "sym4", "coif1"])
def test_the_matrix_holds_inner_products_of_autocorrelations(wavelet):
    power = np.array([abs(np.fft.fft2(x, (128, 128))).ravel() ** 2 for x in filters(wavelet, 3)])
    np.testing.assert_allclose(gpuanom.lsw_matrix(3, wavelet), power @ power.T / 128**2, atol=1e-8)


@pytest.mark.parametrize("wavelet", ["haar", "db3", "sym4"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (13, 7), (61, 110)])
def test_the_periodogram_is_centred_and_reflects_at_any_size(backend, wavelet, shape, rng):
    image = rng.standard_normal(shape, np.float32)
    found = gpuanom.lsw_periodogram(image, levels=3, wavelet=wavelet, backend=backend)
    for channel, taps in zip(found, filters(wavelet, 3), strict=True):
        centre = np.floor(np.add(ndimage.center_of_mass(taps**2), 0.49)).astype(int)
        padded = np.pad(image, [(c, len(taps) - 1 - c) for c in centre], "symmetric")
        np.testing.assert_allclose(channel, signal.correlate(padded, taps, "valid") ** 2, atol=2e-5)


@pytest.mark.parametrize("wavelet", ["haar", "db2"])
def test_a_simulated_field_has_the_periodogram_of_its_spectrum(wavelet, rng):
    levels = rng.random(6)
    field = gpuanom.simulate_lsw(
        levels[:, None, None] * np.ones((301, 270)), wavelet=wavelet, rng=1
    )
    power = gpuanom.lsw_periodogram(field, levels=2, wavelet=wavelet, boundary="periodic")
    np.testing.assert_allclose(power.mean((1, 2)), gpuanom.lsw_matrix(2, wavelet) @ levels, 0.05)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (20, 131)])
def test_a_simulated_field_is_a_sum_of_wavelets(backend, dtype, shape, rng, monkeypatch):
    def ones(backend, like, window, key):
        return backend.upload(np.ones(window.shape, np.float32))

    monkeypatch.setattr(lsw, "unit_gaussian", ones)
    spectrum = rng.random((9, *shape)).astype(dtype)
    found = gpuanom.simulate_lsw(spectrum, wavelet="db2", backend=backend)
    expected = peers.simulate(np, spectrum, np.ones_like(spectrum), lsw.Basis.of("db2", 3))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_a_seed_gives_one_field_on_every_backend(backend, rng):
    spectrum = rng.random((6, 21, 70), np.float32)
    found, expected = (gpuanom.simulate_lsw(spectrum, rng=5, backend=x) for x in (backend, "numpy"))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_simulated_wavelet_lies_where_the_periodogram_finds_it(backend):
    spectrum = np.zeros((9, 50, 47), np.float32)
    spectrum[5, 20, 25] = 1
    field = gpuanom.simulate_lsw(spectrum, wavelet="db2", rng=0, backend=backend)
    power = gpuanom.lsw_periodogram(field, levels=3, wavelet="db2")
    assert power.argmax() == spectrum.argmax()


@pytest.mark.parametrize(("tv_weight", "suffix"), [(5, ""), (0, "_lam0")])
def test_the_solver_reaches_cvxpys_optimum(backend, dtype, data, tv_weight, suffix):
    case = np.load(data / "reference" / "tv_case.npz")
    tol = 1e-6 if dtype == np.float32 else 1e-8
    given = case["I"].astype(dtype)
    found = gpuanom.lsw_solve(given, case["A"], tv_weight=tv_weight, tol=tol, backend=backend)
    assert found.spectrum.dtype == dtype
    assert found.gap <= tol
    np.testing.assert_array_equal(given, case["I"].astype(dtype))
    reached = solvers.objective(found.spectrum, case["I"], case["A"], tv_weight)
    assert reached == pytest.approx(case[f"objective{suffix}"], rel=2 * tol)
    np.testing.assert_allclose(found.spectrum, case[f"B{suffix}"], atol=20 * tol**0.5)


@pytest.mark.parametrize("seed", range(4))
def test_the_gap_bounds_the_distance_to_the_papers_optimum(seed):
    rng = np.random.default_rng(seed)
    shape, weight = rng.integers(3, 40, size=2), 10 ** rng.uniform(-0.5, 1)
    case = gpuanom.lsw_periodogram(rng.standard_normal(shape), levels=2), gpuanom.lsw_matrix(2)
    iterates = solvers.papers_admm(*case, weight, mu=20)
    optimum = solvers.objective([next(iterates) for _ in range(1500)][-1], *case, weight)
    for tol in (1e-2, 1e-6):
        found = gpuanom.lsw_solve(*case, tv_weight=weight, tol=tol)
        reached = solvers.objective(found.spectrum, *case, weight)
        assert -1e-4 < 1 - optimum / reached <= found.gap + 1e-9


def test_with_no_penalty_it_is_weighted_non_negative_least_squares(rng):
    matrix, weights = np.eye(5) + 0.2 * rng.random((5, 5)), 10 ** rng.uniform(-1, 1, 5)
    given = rng.standard_normal((5, 2, 3))
    found = gpuanom.lsw_solve(given, matrix, tv_weight=0, weights=weights, tol=1e-12).spectrum
    for pixel, answer in zip(given.reshape(5, -1).T, found.reshape(5, -1).T, strict=True):
        expected = optimize.nnls(weights[:, None] ** 0.5 * matrix, weights**0.5 * pixel)[0]
        np.testing.assert_allclose(answer, expected, atol=1e-4)


@pytest.mark.parametrize("loop", [tv.tv_steps, tv.tv_gap, filled], ids=lambda loop: loop.name)
def test_the_loops_agree_on_every_backend(backend, dtype, loop):
    examples = loop.examples(lambda host: backend.upload(host.astype(dtype)))
    for args, plain in zip(examples, loop.examples(lambda host: host), strict=True):
        found = to_host(backend.run(loop, *args))
        np.testing.assert_allclose(found, loop.definition(*plain), rtol=1e-4, atol=1e-4)


def random_loop_arguments(rows, cols, rng):
    links = tv.links_between(rng.random((rows, cols)) < 0.95, np.float64)
    state = rng.standard_normal((4, 5, rows, cols))
    state[1:3] *= links[:, None]
    return state, rng.random(state.shape[1:]), links, rng.random((1, 5)), rng.random((5, 5)) / 30


@pytest.mark.parametrize("backend", ["emulated", "cuda"], indirect=True)
@pytest.mark.parametrize(("shape", "most"), [((1, 1), 5), ((41, 50), 1 << 19), ((9, 35), 0)])
@pytest.mark.parametrize("count", [3, 10])
def test_a_gpus_patches_and_passes_leave_no_seam(backend, shape, most, count, rng, monkeypatch):
    monkeypatch.setattr("gpuanom.kernels.cuda.tv._MOST_VALUES_IN_PATCHES", most)
    args = *random_loop_arguments(*shape, rng), tv.step_table(np.ones(1), np.ones(1))
    spare = backend.upload(np.full_like(args[0], np.nan))
    found = backend.run(tv.tv_steps, *map(backend.upload, args), count, spare, 1)
    np.testing.assert_allclose(to_host(found), tv.tv_steps.definition(*args, count, None, 1), 1e-8)


@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (2, 33), (40, 1), (9, 64), (130, 701)])
def test_strips_and_bands_leave_no_seam(rows, cols, rng, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("gpuanom.kernels.cpu.tv"), "_RING_BYTES", 0)
    args = random_loop_arguments(rows, cols, rng)
    steps, run = tv.step_table(np.ones(1), np.ones(1)), select("numba").run
    for loop, more in [
        *((tv.tv_steps, (steps, count, np.full_like(args[0], np.nan), 3)) for count in (1, 10)),
        (tv.tv_gap, (rng.random((5, 5)), steps, 3)),
    ]:
        np.testing.assert_allclose(
            run(loop, *args, *more), loop.definition(*args, *more), atol=1e-8
        )


def test_only_gap_checks_wait_for_the_device(rng, monkeypatch):
    strict = pytest.importorskip("array_api_strict")
    backend = gpuanom.backend.Backend("cupy", strict, strict.Device("device1"))
    fetched, checks = [], []
    for name in ("__bool__", "__float__", "__int__"):
        monkeypatch.setattr(type(strict.ones(1)), name, lambda _: pytest.fail("a wait"))
    monkeypatch.setattr(tv_solver, "to_host", lambda x: fetched.append(x.size) or to_host(x))
    totals = tv_solver._Run._totals
    monkeypatch.setattr(tv_solver._Run, "_totals", lambda *a: checks.append(4) or totals(*a))
    gpuanom.lsw_solve(rng.random((3, 33, 8)), gpuanom.lsw_matrix(1), tv_weight=1, backend=backend)
    assert fetched == checks != []


def test_an_unconverged_answer_is_an_error(rng):
    with pytest.raises(ConvergenceError, match="after 7 iterations"):
        gpuanom.lsw_solve(rng.random((3, 20, 20)), gpuanom.lsw_matrix(1), tv_weight=1, max_iter=7)


@pytest.mark.parametrize("tv_weight", [0, 20])
def test_an_expected_periodogram_gives_back_its_spectrum(tv_weight, backend, dtype):
    matrix, spectrum = gpuanom.lsw_matrix(1), np.ones((3, 4, 6)) * [[[1.0]], [[0.6]], [[0.8]]]
    exact = np.tensordot(matrix, spectrum, 1).astype(dtype)
    found = gpuanom.lsw_solve(exact, matrix, tv_weight=tv_weight, max_iter=200, backend=backend)
    np.testing.assert_allclose(found.spectrum, spectrum, atol=1e-3)


def test_a_gap_beyond_float32_is_finished_in_float64(rng):
    given = rng.random((3, 12, 12), np.float32)
    found = gpuanom.lsw_solve(given, gpuanom.lsw_matrix(1), tv_weight=1, tol=1e-9)
    assert found.gap <= 1e-9
    assert found.spectrum.dtype == np.float32


def test_an_overwhelming_penalty_gives_the_mean(rng):
    given, matrix = 1 + rng.random((3, 20, 25), np.float32), gpuanom.lsw_matrix(1)
    found = gpuanom.lsw_solve(given, matrix, tv_weight=1e5).spectrum
    flat = np.linalg.solve(matrix, given.mean(axis=(1, 2)))[:, None, None]
    np.testing.assert_allclose(found - flat, 0, atol=1e-3)


def test_missing_pixels_part_the_problem(rng):
    given, matrix = rng.random((3, 15, 40)) * 5, gpuanom.lsw_matrix(1)
    given[1, :, 17] = np.nan
    whole, left = (
        gpuanom.lsw_solve(x, matrix, tv_weight=2, tol=1e-9).spectrum
        for x in (given, given[..., :17])
    )
    assert np.isnan(whole[..., 17]).all()
    np.testing.assert_allclose(whole[..., :17], left, atol=1e-3)


def test_the_papers_estimators_are_what_their_names_say(rng):
    image, matrix = rng.standard_normal((37, 30)), gpuanom.lsw_matrix(2)
    raw = gpuanom.lsw_periodogram(image, levels=2)
    sums, count = (
        ndimage.uniform_filter(x, (1, 5, 5), mode="constant") for x in (raw, raw * 0 + 1)
    )
    smooth = sums / count

    def solved(power, weight):
        return gpuanom.lsw_solve(power, matrix, tv_weight=weight, tol=1e-8).spectrum

    for options, expected in [
        ({"estimator": "K", "window": 5}, np.tensordot(np.linalg.inv(matrix), smooth, 1)),
        ({"estimator": "K(P)", "window": 5}, solved(smooth, 0)),
        ({"estimator": "TV(P)", "tv_weight": 3}, solved(raw, 3)),
        ({"tv_weight": 3}, solved(smooth, 3)),
        ({"estimator": "TVK(P)"}, solved(smooth, 10 * smooth[::2].mean())),
    ]:
        found = gpuanom.lsw_spectrum(image, levels=2, tol=1e-8, **options)
        np.testing.assert_allclose(found, expected, atol=2e-3, err_msg=str(options))


@pytest.mark.parametrize(("shape", "window"), [((3, 2), 4), ((30, 141), 17), ((9, 70), 131)])
def test_the_windowed_power_around_gaps_is_opencvs(backend, shape, window, rng):
    pytest.importorskip("cv2")
    image = rng.standard_normal(shape, np.float32)
    image[rng.random(shape) < 0.1] = image[0, 0] = image[:, 20:50] = np.nan
    options = {"levels": 2 if shape[0] > 3 else 1, "estimator": "K", "window": window}
    expected = peers.kernel_estimate(image, lsw.Basis.of("haar", options["levels"]), window)
    found = gpuanom.lsw_spectrum(image, backend=backend, **options)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_checkerboard_is_recovered():
    truth = checkerboard(128, 7)
    fields = (gpuanom.simulate_lsw(truth, rng=seed) for seed in range(3))
    assert np.mean([abs(gpuanom.lsw_spectrum(x, levels=7) - truth).mean() for x in fields]) < 0.029


def test_the_spectrum_agrees_on_every_backend(backend, rng):
    image = rng.standard_normal((33, 14), np.float32) * np.arange(1, 15, dtype=np.float32)
    mask, options = rng.random(image.shape) < 0.95, {"levels": 1, "tol": 1e-3}
    expected = gpuanom.lsw_spectrum(image, mask=mask, backend="numpy", **options)
    given = backend.upload(image)
    found = gpuanom.lsw_spectrum(given, mask=backend.upload(mask), backend=backend, **options)
    assert (type(found), found.dtype) == (type(given), given.dtype)
    np.testing.assert_allclose(to_host(found), expected, atol=0.01 * np.nanmax(expected))


@pytest.mark.parametrize("gain", [1e-9, 1e9])
def test_the_default_ignores_gain_and_offset(gain, rng):
    image = rng.standard_normal((41, 53), np.float32)
    expected, found = (gpuanom.lsw_spectrum(x) for x in (image, (image + 50) * gain))
    np.testing.assert_allclose(found / gain**2, expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (45, 3), (35, 37)])
@pytest.mark.parametrize("estimator", ["weighted", "K", "TVK(P)"])
def test_a_constant_has_no_spectrum_and_nodata_stays_nodata(shape, estimator):
    found = gpuanom.lsw_spectrum(np.full(shape, 77, np.uint8), estimator=estimator, wavelet="db2")
    np.testing.assert_array_equal(found, np.zeros((12, *shape), np.float32), strict=True)
    assert np.isnan(gpuanom.lsw_spectrum(np.full(shape, np.nan), estimator=estimator)).all()


@pytest.mark.parametrize("holes", ["block", "scattered"])
def test_nodata_neither_adds_power_nor_takes_it_away(holes, rng):
    image = 1000 + gpuanom.simulate_lsw(np.ones((6, 120, 120), np.float32), rng=rng)
    missing = (
        rng.random(image.shape) < 0.03 if holes == "scattered" else np.zeros(image.shape, bool)
    )
    missing[40:80, 30:70] = True
    found = gpuanom.lsw_spectrum(
        np.ma.array(np.where(missing, -9999, image), mask=missing), levels=2
    )
    assert (np.isnan(found) == missing).all()
    near = ndimage.binary_dilation(missing, iterations=3) & ~missing
    expected = gpuanom.lsw_spectrum(image, levels=2)
    np.testing.assert_allclose(found[:, near].mean(1), expected[:, near].mean(1), rtol=0.2)


def test_tiles_agree_with_the_whole(rng):
    truth = checkerboard(512, 2)[:, 70:181, :471] + 0.1
    image = gpuanom.simulate_lsw(truth, rng=rng)
    whole, tiled = (gpuanom.lsw_spectrum(image, levels=2, tile_size=n) for n in (None, 101))
    assert 0 < abs(tiled - whole).sum() < 0.01 * whole.sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": 15}, "levels must be .* 1 to 14"),
        ({"levels": 2.5}, "levels"),
        ({"window": 1026}, "window must be .* 1 to 1025"),
        ({"wavelet": "bior2.2"}, "orthogonal"),
        ({"wavelet": "morl"}, "orthogonal"),
        ({"boundary": "zero"}, "boundary"),
        ({"estimator": "TV"}, "estimator"),
        ({"estimator": "K(P)", "tv_weight": 1}, "takes no tv_weight"),
        ({"estimator": "TV(P)", "window": 3}, "no window"),
        ({"smoothing": np.nan}, "smoothing"),
        ({"tol": 0}, "tol"),
        ({"tile_size": 0}, "tile_size"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        gpuanom.lsw_spectrum(np.ones((4, 4)), **options)


def test_bad_input_is_refused():
    cube = np.ones((3, 4, 4))
    for call, message in [
        (lambda: gpuanom.lsw_spectrum(cube), "2 axes"),
        (lambda: gpuanom.lsw_spectrum(np.ones((0, 4))), "some pixels"),
        (lambda: gpuanom.lsw_spectrum(np.eye(4, dtype="f4") * -3e38), "too large"),
        (lambda: gpuanom.lsw_spectrum(cube[0], mask=cube[0, 1:]), "mask has shape"),
        (lambda: gpuanom.lsw_solve(cube, np.eye(6), tv_weight=1), "3 channels"),
        (lambda: gpuanom.lsw_solve(cube, np.ones((3, 3)), tv_weight=1), "invertible"),
        (lambda: gpuanom.simulate_lsw(-cube), "not negative"),
        (lambda: gpuanom.simulate_lsw(cube * np.nan), "finite"),
        (lambda: gpuanom.simulate_lsw(cube * np.inf), "finite"),
        (lambda: gpuanom.simulate_lsw(cube[1:]), "3 channels a level"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("gain", [1e-100, 1e100])
def test_the_default_estimator_takes_any_gain_that_float64_can_square(gain, rng):
    image = rng.standard_normal((30, 41))
    found = gpuanom.lsw_spectrum(image * gain, levels=2) / gain**2
    np.testing.assert_allclose(found, gpuanom.lsw_spectrum(image, levels=2), atol=1e-8)


def test_a_bad_seed_is_named():
    with pytest.raises(OptionError, match="rng must be"):
        gpuanom.simulate_lsw(np.ones((3, 5, 5)), rng="seed")
