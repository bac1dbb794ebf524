"""Work that is no detector's runs on the runner too, and so survives a device that is too small."""

import numpy as np
import pytest
import rasterio

import gpuanom
from gpuanom.api import fields
from gpuanom.ops.seabed import Seabed
from gpuanom.survey.commands.simulate import simulate


def test_a_fit_in_parts_equals_the_whole(rng, monkeypatch):
    field = rng.standard_normal((200, 260)).cumsum(axis=1)
    expected = gpuanom.fit_ar(field)
    without_flats = fields.without_flats

    def on_a_small_device(plane, *args):
        if max(plane.shape) > 200:
            raise MemoryError
        return without_flats(plane, *args)

    monkeypatch.setattr(fields, "without_flats", on_a_small_device)
    assert gpuanom.fit_ar(field).coef == pytest.approx(expected.coef, abs=1e-10)


def test_a_simulation_in_parts_equals_the_whole(tmp_path, monkeypatch):
    whole = simulate(tmp_path / "whole", (300, 400), targets=2)
    window = Seabed.window

    def on_a_small_device(self, backend, part):
        if part.size > 10_000:
            raise MemoryError
        return window(self, backend, part)

    monkeypatch.setattr(Seabed, "window", on_a_small_device)
    in_parts = simulate(tmp_path / "parts", (300, 400), targets=2)
    with rasterio.open(whole.seabed) as one, rasterio.open(in_parts.seabed) as other:
        np.testing.assert_allclose(other.read(), one.read().astype(int), atol=1)
