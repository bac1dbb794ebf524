"""Cubes in any format: GeoTIFF, MATLAB and NumPy, and the choice of bands."""

import csv
import gzip
import json

import numpy as np
import pytest

import gpuanom
from gpuanom.inputs.reading import ranges
from gpuanom.io.gdal import open_dataset

from ..support.cubes import (
    CUBE,
    WAVELENGTHS,
    detected,
    listed,
    read_all,
    scored,
    write_envi,
    write_tiff,
    write_v5,
    write_v73,
)
from ..support.scenes import assert_close, read
from ..support.spectral import cell


def test_the_matlab_samples(data):
    folder = data / "formats" / "matjl"
    for name in ("v6", "v7", "v7.3"):
        path = folder / f"{name}_array.mat"
        assert read_all(path).tolist() == [[[1, 1], [3, 2]], [[4, 3], [2, 4]]]
        assert read_all(path, variable="a1x2").tolist() == [[[1], [2]]]
        with pytest.raises(gpuanom.InputError, match=r"no array named 'string'.*a2x2x2 \(2x2x2\)"):
            read_all(path, variable="string")
    old, new = (read_all(folder / f"{name}_logical.mat") for name in ("v7", "v7.3"))
    np.testing.assert_array_equal(old, new)
    values = read_all(data / "formats" / "made" / "cube_data_map_v5.mat", nodata=-9999)
    assert np.isfinite(values).sum() == 214 * 6


def test_detect_picks_semip_names_its_bands_and_saves_spectra(tmp_path, cli):
    values = CUBE.copy()
    values[..., 2], values[..., 11], values[0, 0] = np.nan, 7, -9999
    fields = {"bbl": listed([1, 1, 0] + [1] * 9), "data_ignore_value": -9999}
    fields |= {"wavelength": listed(WAVELENGTHS / 1e3), "wavelength_units": "Micrometers"}
    header = write_envi(tmp_path / "a.img", values, **fields)
    code, out, _ = cli("detect", header, "-o", tmp_path, "--exclude-wavelengths", "900-1000")
    assert code == 0
    assert "1 contact" in out
    assert "8 bands, leaving out 3 (marked bad), 6-7 (excluded), 12 (constant)" in out
    assert json.loads((tmp_path / "a" / "run.json").read_text())["method"] == "semip"
    with (tmp_path / "a" / "spectra.csv").open() as file:
        names, *rows = csv.reader(file)
    assert names == ["rank", "band", "wavelength", "value", "background"]
    kept = np.array([0, 1, 3, 4, 7, 8, 9, 10])
    background = np.median(cell(CUBE, 9, 21, 15, 9), axis=0)
    columns = [np.ones(12), np.arange(1, 13), WAVELENGTHS, CUBE[9, 21], background]
    np.testing.assert_allclose(np.array(rows, float), np.transpose(columns)[kept], 1e-6)


def test_every_format_scores_alike(tmp_path):
    write_v5(tmp_path / "v5.mat", data=CUBE, map=CUBE[..., 0], bands=WAVELENGTHS)
    write_v73(tmp_path / "v73.mat", data=CUBE, map=CUBE[..., 0])
    np.save(tmp_path / "c.npy", CUBE.astype(">i2"))
    np.save(tmp_path / "fortran.npy", np.asfortranarray(CUBE))
    write_tiff(tmp_path / "strips.tif")
    write_tiff(tmp_path / "tiles.tif", tiled=True, blockxsize=16, blockysize=16, compress="lzw")
    write_envi(tmp_path / "bare")
    write_envi(tmp_path / "zipped.img", file_compression=1)
    (tmp_path / "zipped.img").write_bytes(gzip.compress((tmp_path / "bare").read_bytes()))
    results = gpuanom.detect(tmp_path, tmp_path / "out", band_axis=2, tile_size=20, top=6)
    assert len(results) == 8
    for result in results:
        assert_close(read(result.folder / "score.tif"), scored(CUBE), 1e-4)
    assert len({(result.folder / "spectra.csv").read_text() for result in results}) == 1


@pytest.mark.parametrize("filler", [np.nan, -9999])
def test_a_band_with_no_data_is_left_out_and_masks_nothing(tmp_path, filler):
    values = np.insert(CUBE, 4, filler, axis=2)
    np.save(tmp_path / "a.npy", values)
    for path, options in [
        (write_envi(tmp_path / "b.img", values, data_ignore_value=filler), {}),
        (write_tiff(tmp_path / "c.tif", values, nodata=filler), {}),
        (tmp_path / "a.npy", {"nodata": filler, "band_axis": -1}),
    ]:
        scores, record = detected(path, **options)
        assert record["bands"] == [1, 2, 3, 4, *range(6, 14)]
        assert_close(scores, scored(CUBE), 1e-4)


def test_a_tiffs_wavelength_tags_are_used(tmp_path):
    with open_dataset(write_tiff(tmp_path / "a.tif"), "r+") as dataset:
        for band, wavelength in enumerate(WAVELENGTHS, 1):
            dataset.update_tags(band, wavelength=wavelength, wavelength_units="Nanometers")
    _, record = detected(tmp_path / "a.tif", exclude_wavelengths=[(0, 600)], exclude_bands="7,9-12")
    assert record["bands"] == [4, 5, 6, 8]


def test_one_band_files_reach_sonar(tmp_path, rng):
    image = rng.gamma(8, size=(70, 90)).astype(np.float32)
    write_envi(tmp_path / "a.img", image[..., None], "bsq")
    write_envi(tmp_path / "b.img", np.dstack([image, image * 0]), bbl="{1, 0}")
    write_v5(tmp_path / "c.mat", image=image, truth=image > 9, gain=2.0)
    write_v73(tmp_path / "d.mat", image=image)
    np.save(tmp_path / "e.npy", image)
    np.save(tmp_path / "f.npy", np.asfortranarray(image))
    for name in ("a.hdr", "b.hdr", "c.mat", "d.mat", "e.npy", "f.npy"):
        scores, record = detected(tmp_path / name)
        assert record["method"] == "sonar"
        assert_close(scores, gpuanom.score(image), 1e-4)
        assert not (tmp_path / "out" / name[0] / "spectra.csv").exists()


def test_only_real_colour_defaults_to_sonar(tmp_path):
    three = (CUBE[..., :3] / 16).astype(np.uint8)
    np.save(tmp_path / "a.npy", three)
    for path, options, method in [
        (tmp_path / "a.npy", {"band_axis": 2}, "semip"),
        (write_tiff(tmp_path / "b.tif", three, photometric="RGB"), {}, "sonar"),
        (write_envi(tmp_path / "c.img", three, default_bands="{1, 2, 3}"), {}, "sonar"),
        (write_tiff(tmp_path / "d.tif", three, photometric="MINISBLACK"), {}, "semip"),
        (write_envi(tmp_path / "e.img", three), {}, "semip"),
        (write_envi(tmp_path / "f.img", default_bands="{1, 2, 3}"), {}, "semip"),
        (write_tiff(tmp_path / "g.tif"), {"bidx": [1, 2, 3]}, "semip"),
    ]:
        assert detected(path, **options)[1]["method"] == method, path


@pytest.mark.parametrize("save", [write_v5, write_v73])
def test_an_ambiguous_variable_is_asked_for_by_name(tmp_path, cli, save):
    save(tmp_path / "a.mat", before=CUBE[::-1], after=CUBE)
    code, _, err = cli("detect", tmp_path / "a.mat", "-o", tmp_path)
    assert code == 1
    assert all(word in err for word in ("--variable", "before (24x40x12)", "after"))
    assert cli("detect", tmp_path / "a.mat", "-o", tmp_path, "--variable", "after")[0] == 0
    np.testing.assert_array_equal(read_all(tmp_path / "a.mat", variable="after"), CUBE)


def test_bad_files_and_choices_are_named(tmp_path):
    write_envi(tmp_path / "lone.img")
    (tmp_path / "lone.img").unlink()
    write_envi(tmp_path / "a.img")
    np.save(tmp_path / "a.npy", CUBE)
    np.save(tmp_path / "line.npy", WAVELENGTHS)
    np.save(tmp_path / "objects.npy", np.full((3, 3), None))
    write_v5(tmp_path / "v5.mat", data=CUBE)
    write_v73(tmp_path / "v73.mat", data=CUBE)
    for name in ("a.npy", "v5.mat", "v73.mat"):
        (tmp_path / f"cut-{name}").write_bytes((tmp_path / name).read_bytes()[:9000])
        (tmp_path / f"empty-{name}").touch()
    for name, choices, message in [
        ("lone.hdr", {}, "no data file"),
        ("a.hdr", {"bidx": [13]}, "no band 13"),
        ("a.hdr", {"exclude_wavelengths": ((1, 2),)}, "gives no wavelengths"),
        ("a.npy", {}, "--band-axis"),
        ("line.npy", {}, "2 or 3 axes"),
        ("objects.npy", {}, "real numbers"),
        ("cut-a.npy", {"band_axis": 2}, "expected 46208 bytes, but found 9000"),
        *((name, {}, "cannot be read") for name in ("cut-v5.mat", "cut-v73.mat")),
        *((name, {}, "cannot be read") for name in ("empty-a.npy", "empty-v5.mat")),
    ]:
        with pytest.raises(gpuanom.InputError, match=message):
            read_all(tmp_path / name, **choices)


def test_ranges():
    assert ranges(["1-2.5, 7", (8, 9), 10]) == ((1, 2.5), (7, 7), (8, 9), (10, 10))
    for text in ("9-1", "red", "1-", ""):
        with pytest.raises(gpuanom.OptionError, match="low-high"):
            ranges(text)
