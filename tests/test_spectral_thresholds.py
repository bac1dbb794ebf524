"""What the spectral methods find with their default thresholds."""

import numpy as np
import pytest

import gpuanom
from gpuanom.detectors import build_detector
from gpuanom.inputs.arrays import ArraySource

from .support.spectral import cube, score


def test_semips_accuracy_on_real_scenes(data):
    from bench.studies.spectral_accuracy import measure

    auc, strict, loose, _, false_alarms = measure(data / "hyperspectral", "semip").mean(axis=0)
    assert auc >= 0.983
    assert strict >= 0.39
    assert loose >= 0.70
    assert 1e-3 < false_alarms < 5e-3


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
