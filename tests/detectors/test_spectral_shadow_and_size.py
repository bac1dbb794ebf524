"""`semip` on targets in shadow, and on targets wider than its default window."""

import numpy as np
import pytest

from ..support import spectral as oracles
from ..support.cubes import write_envi
from ..support.scenes import assert_close
from ..support.spectral import contacts_by_default, cube, score
from ..support.surveys import table

TARGETS = [(20, 15), (40, 55)]


def faint_targets():
    """Targets that fill half a pixel, so that shadow hides them unless it is relit."""
    return (cube((60, 80), 30, TARGETS) + cube((60, 80), 30, ())) / 2


@pytest.mark.parametrize("shadow", [np.s_[:, :35], np.s_[:30], np.s_[:36, :30], np.s_[:, :66]])
@pytest.mark.parametrize("light", [0.05, 0.1, 0.15])
def test_targets_are_found_in_shadow_and_beside_it(shadow, light):
    values = faint_targets()
    values[shadow] *= light
    contacts = contacts_by_default(values)
    assert set(TARGETS) <= set(contacts)
    assert len(contacts) <= 3


def test_without_relighting_the_score_is_the_documented_one():
    values = faint_targets()
    values[:, :35] *= 0.1
    found = score(values, keep_shadows=True, pooling=0, target_size=5)
    features = oracles.semip_features(values)
    for pixel in [*TARGETS, (5, 5), (30, 34)]:
        assert found[pixel] == pytest.approx(oracles.semip(features, *pixel), 1e-3, 1e-3)


def test_the_command_line_can_keep_shadows(cli, tmp_path):
    values = faint_targets()
    values[:, :35] *= 0.1
    header = write_envi(tmp_path / "a.img", values)
    for name, flags, count in [("relit", [], 2), ("kept", ["--keep-shadows"], 1)]:
        code, _, _ = cli("detect", header, "-o", tmp_path / name, *flags)
        assert code == 0
        assert len(table(tmp_path / name / "a" / "contacts.csv")) == count


def test_a_bright_object_on_dark_ground_loses_nothing_by_relighting():
    values = cube((60, 80), 30, ())
    values[:, :50] *= 0.1
    values[30, 20] = values[30, 70]
    assert score(values)[30, 20] >= score(values, keep_shadows=True)[30, 20] > 130


def test_a_small_dark_target_is_not_taken_for_shadow():
    values = cube((60, 80), 30, ())
    values[30:35, 20:25] *= 0.1
    assert_close(score(values), score(values, keep_shadows=True), 1e-6)


def test_centred_bands_are_not_relit():
    values = faint_targets()
    centred = values - values.mean(axis=(0, 1))
    assert_close(score(centred), score(values), 1e-3)


@pytest.mark.parametrize("width", [8, 10, 11, 12, 15, 18])
@pytest.mark.parametrize("corner", [30, 31, 32])
def test_a_wide_target_is_found_and_gives_few_contacts(width, corner):
    target = np.s_[corner : corner + width, corner + 9 : corner + 9 + width]
    is_target = np.zeros((90, 100), bool)
    is_target[target] = True
    contacts = contacts_by_default(cube((90, 100), 30, [target]))
    assert 1 <= len(contacts) <= 2
    assert all(is_target[place] for place in contacts)


def test_a_wide_dark_target_is_found():
    values = cube((90, 100), 30, ())
    values[30:42, 50:62] *= 0.1
    assert score(values)[30:42, 50:62].max() > 130


def test_a_given_target_size_turns_the_wide_search_off():
    values = cube((90, 100), 30, [np.s_[30:44, 40:54]])
    assert contacts_by_default(values, target_size=5) == []
