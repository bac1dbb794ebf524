"""The spectral methods on cubes with noisy bands, spikes, clouds and a strip of other ground."""

import numpy as np
import pytest

import gpuanom
from gpuanom.detectors.spectral.outliers import OutlierPass

from ..support import spectral as oracles
from ..support.scenes import assert_close
from ..support.spectral import METHODS, contacts_by_default, cube, fitted, score

TARGETS = [(9, 21), (40, 50)]


def clean(bands=30):
    return cube((60, 70), bands, TARGETS)


def spiked(values, count, strength, rng):
    """A copy with spikes in `count` pixels that are no targets, and a mask of those."""
    values = values.copy()
    is_free = np.ones(values.shape[:2], bool)
    is_free[tuple(np.transpose(TARGETS))] = False
    places = tuple(rng.choice(np.argwhere(is_free), count, replace=False).T)
    values[(*places, rng.integers(values.shape[2], size=count))] = strength * values.max()
    is_spiked = np.zeros_like(is_free)
    is_spiked[places] = True
    return values, is_spiked


def test_semip_keeps_its_accuracy_on_spoiled_real_scenes(data):
    from bench.studies.spectral_accuracy import SPOILERS, measure

    expected = measure(data / "hyperspectral", "semip")
    for name, spoil in SPOILERS.items():
        found = measure(data / "hyperspectral", "semip", spoil)
        assert found[:, 0].mean() > expected[:, 0].mean() - 0.01, name
        assert found[:, -1].sum() >= expected[:, -1].sum() - 2, name


class TestNoisyBands:
    @pytest.mark.parametrize("method", ["semip", "local-rx"])
    @pytest.mark.parametrize(
        ("bands", "noisy", "strength"), [(8, 1, 1e3), (60, 20, 200), (60, 20, 1e9), (60, 45, 1e3)]
    )
    def test_they_are_named_and_hide_nothing(self, rng, method, bands, noisy, strength):
        values = clean(bands)
        values[..., :noisy] += rng.normal(0, strength, (60, 70, noisy))
        assert fitted(values, method).describe().unused_bands == {"noisy": tuple(range(noisy))}
        assert contacts_by_default(values, method) == TARGETS

    @pytest.mark.parametrize("freedom", [1, 2, 4])
    def test_their_noise_may_have_heavy_tails(self, rng, freedom):
        values = clean(60)
        values[..., 20:40] = 500 * rng.standard_t(freedom, (60, 70, 20))
        assert contacts_by_default(values) == TARGETS

    def test_there_may_be_fewer_pixels_than_bands(self, rng):
        values = cube((16, 16), 300, [(8, 8)])
        values[..., 100:140] += rng.normal(0, 3000, (16, 16, 40))
        assert fitted(values).describe().unused_bands == {"noisy": tuple(range(100, 140))}
        assert contacts_by_default(values) == [(8, 8)]

    def test_independent_bands_are_not_noisy(self, rng):
        assert not fitted(rng.normal(100, 5, (40, 40, 30))).describe().unused_bands

    def test_a_band_that_holds_a_target_is_not_noisy(self):
        values = cube((60, 70), 30, ())
        values[30:35, 20:25, 7] += 4000
        assert not fitted(values).describe().unused_bands
        assert len(contacts_by_default(values)) == 1


class TestSpikes:
    @pytest.mark.parametrize("method", ["semip", "rx", "local-rx"])
    @pytest.mark.parametrize("strength", [3, -3, 1e30])
    def test_many_are_repaired_with_a_warning(self, rng, method, strength):
        values, _ = spiked(clean(), 80, strength, rng)
        assert_close(score(values, method), score(clean(), method), 0.1)
        (warning,) = fitted(values, method).describe().warnings
        assert "80 pixels" in warning

    def test_a_hot_column_is_repaired(self):
        values = clean()
        values[:, 26, 11] = 65535
        assert contacts_by_default(values) == TARGETS

    @pytest.mark.parametrize("method", ["semip", "local-rx"])
    def test_a_few_are_contacts_and_hide_no_target_whose_ring_holds_them(self, method):
        values = clean()
        values[16, 26, 4] = values[35, 57, 20] = values[14, 16, 9] = 1e6
        scores = score(values, method)
        detector = fitted(values, method)
        for place in [*TARGETS, (16, 26), (35, 57), (14, 16)]:
            assert scores[place] > detector.threshold
        assert not detector.describe().warnings

    @pytest.mark.parametrize("method", ["semip", "rx"])
    @pytest.mark.parametrize("target", [np.s_[50:52, 10:12, 5], np.s_[50, 10, 5:7]])
    def test_a_target_in_one_or_two_bands_survives_their_repair(self, rng, method, target):
        values, _ = spiked(clean(), 80, 100, rng)
        values[48:54, 8:14] = clean()[48:54, 8:14]
        values[target] += 9000
        detector = fitted(values, method)
        assert detector.describe().warnings
        assert score(values, method)[50, 10] > detector.threshold

    def test_broad_bands_are_never_repaired(self, rng):
        values, is_spiked = spiked(clean(6), 80, 100, rng)
        scores = score(values, "rx")
        assert scores[is_spiked].min() > scores[~is_spiked].max()


@pytest.mark.parametrize("method", ["semip", "rx", "local-rx"])
@pytest.mark.parametrize("count", [65, 300])
def test_any_number_of_wild_pixels_is_the_same_as_nodata(rng, method, count):
    values = clean()
    places = rng.integers(60, size=count), rng.integers(70, size=count)
    values[places] = rng.uniform(-1e9, 1e9, (count, 30))
    found = score(values, method)
    values[places] = found[places] = np.nan
    assert_close(found, score(values, method), 1e-3)


@pytest.mark.parametrize("brightness", [2.5, 30])
def test_a_cloud_changes_no_score_away_from_it(rng, brightness):
    values = cube((60, 120), 30, TARGETS)
    values[10:27, 100:117] *= brightness
    found = score(values)
    assert "289 outlying pixels left out of the statistics" in fitted(values).describe().remarks
    values[10:27, 100:117] = np.nan
    assert_close(found[:, :70], score(values)[:, :70], 1e-3)


def coast():
    """Calm water with a faint target, and 7% of land with a target of its own."""
    values = cube((40, 400), 30, [(20, 200)], seed=1) / 50
    values[:, :28] = cube((40, 28), 30, [(20, 12)])
    return values


def test_targets_are_found_on_water_and_on_a_strip_of_land():
    assert {(20, 12), (20, 200)} <= set(contacts_by_default(coast()))
    assert len(contacts_by_default(coast())) <= 4


def test_rx_keeps_a_strip_of_land_in_its_statistics():
    exact = (oracles.components(coast(), "all")[0] ** 2).sum(axis=2)
    assert_close(score(coast(), "rx"), exact, 1e-3)


def spoiled_in_every_way(rng):
    values, _ = spiked(clean(12), 60, 50, rng)
    values[..., 3] += rng.normal(0, 900, (60, 70))
    values[:15, 50:66] *= 4
    values[45:, :30] *= 0.1
    values[20:32, 8:20] = clean(12)[9, 21] + rng.normal(0, 20, (12, 12, 12))
    values[30, 60:, 6] = np.nan
    return values


@pytest.mark.parametrize("method", ["semip", "rx", "local-rx"])
@pytest.mark.parametrize("tile_size", [11, 37])
def test_tiling_and_layout_change_nothing_in_a_spoiled_scene(rng, method, tile_size):
    values = spoiled_in_every_way(rng)
    assert_close(score(values.copy("F"), method, tile_size=tile_size), score(values, method), 1e-3)


def test_the_backend_changes_nothing_in_a_spoiled_scene(backend, rng):
    values = spoiled_in_every_way(rng)
    options = {"target_size": 2}
    assert_close(score(values, backend=backend, **options), score(values, **options), 1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_clean_scene_is_summed_once(monkeypatch, method):
    monkeypatch.delattr(OutlierPass, "solve")
    assert fitted(clean(), method).kept == tuple(range(30))


def test_the_description_names_unused_bands_and_obstacles():
    values = clean(8)
    padded = np.dstack([np.ones((60, 70)), values, values[..., 2]])
    assert fitted(padded).describe().unused_bands == {"constant": (0,), "duplicated": (9,)}
    assert fitted(padded).describe().obstacle is None
    assert fitted(np.ones((20, 20, 5))).describe().obstacle == "the scene is constant"
    assert "smaller than the window of 15x15" in fitted(values[:10, :10]).describe().obstacle


@pytest.mark.parametrize("method", METHODS)
def test_a_table_of_spectra_is_refused_with_advice_that_works(method):
    table = clean().reshape(-1, 30)
    for given in (table, table.T):
        with pytest.raises(gpuanom.InputError, match=r"table of spectra.*\(rows, cols, bands\)"):
            gpuanom.score(given, method)
    assert_close(score(table[:, None], "rx").reshape(60, 70), score(clean(), "rx"), 1e-4)
    assert np.isfinite(gpuanom.score(table[:200], method, components=1)).all()
    assert np.isfinite(gpuanom.score(clean()[..., 0], method)).all()
