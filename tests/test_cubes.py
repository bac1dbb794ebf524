"""Cubes in files: ENVI, GeoTIFF, MATLAB and NumPy."""

import csv
import gzip
import json
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
from rasterio import Affine
from scipy.io import savemat

import gpuanom
from gpuanom.io.gdal import open_dataset
from gpuanom.io.reading import ranges
from gpuanom.io.sources import Reading, open_source
from gpuanom.window import Window

from .support.scenes import assert_close, read, write
from .support.spectral import cell, cube

CUBE = cube().round()
WAVELENGTHS = np.arange(400, 1600, 100)
ORDER = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12}


def listed(values):
    return "{" + ",\n ".join(map(str, values)) + "}"


def write_envi(path, values=CUBE, interleave="bil", dtype="<f4", offset=0, **fields):
    path.write_bytes(bytes(offset) + values.transpose(ORDER[interleave]).astype(dtype).tobytes())
    header = dict(zip(["lines", "samples", "bands"], values.shape, strict=True))
    header |= {"data_type": TYPES[dtype[1:]], "byte_order": int(dtype[0] == ">")}
    header |= {"interleave": interleave, "header_offset": offset, **fields}
    lines = [f"{name.replace('_', ' ')} = {value}" for name, value in header.items()]
    path.with_suffix(".hdr").write_text("\n".join(["ENVI", *lines, ""]))
    return path.with_suffix(".hdr")


def write_tiff(path, values=CUBE, **profile):
    return write(path, np.moveaxis(values, 2, 0), **profile)


def write_v73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            stored = file.create_dataset(name, data=values.T, compression="gzip")
            stored.attrs["MATLAB_class"] = np.bytes_("single")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_v5(path, **variables):
    savemat(path, variables)


def read_all(path, **choices):
    """Bands last, and NaN where a pixel is missing."""
    with open_source(str(path), pickle.loads(pickle.dumps(Reading(**choices)))) as source:
        values = np.empty((*source.scene.shape, source.scene.bands))
        for window in Window.whole(source.scene.shape).split((7, 11)):
            pixels, masks = source.read(window)
            valid = np.all([np.ones(window.shape), *masks], axis=0)
            values[window.slices] = np.moveaxis(np.where(valid, pixels, np.nan), 0, 2)
        return values


def detected(path, **options):
    """The scores, and the record of the run."""
    (result,) = gpuanom.detect(path, path.parent / "out", overwrite=True, **options)
    return read(result.folder / "score.tif"), json.loads((result.folder / "run.json").read_text())


def scored(values):
    return gpuanom.score(values, "semip", band_axis=2)


@pytest.mark.parametrize("interleave", ORDER)
@pytest.mark.parametrize("dtype", ["<f4", ">i2", ">f8", "<u2"])
def test_envi_in_every_layout(tmp_path, monkeypatch, interleave, dtype):
    monkeypatch.setattr("gpuanom.io.mapped._MAPPED_BYTES", 5000)
    header = write_envi(tmp_path / "a.img", CUBE, interleave, dtype, offset=13)
    np.testing.assert_array_equal(read_all(header), CUBE)
    np.testing.assert_array_equal(
        read_all(tmp_path / "a.img", bidx=[9, 2, 3]), CUBE[..., [8, 1, 2]]
    )


@pytest.mark.parametrize(
    "name", ["envi_bsq.img", "envi_bil_bigendian_offset", "envi_bip_rotated_gain.dat"]
)
def test_the_envi_samples(data, name):
    path = data / "formats" / "made" / name
    rows, cols, bands = np.indices((13, 17, 6))
    expected = (1000.0 * (bands + 1) + 20 * rows + cols)[..., [0, 1, 3, 4, 5]]
    expected[:2, :3] = expected[7, 8] = np.nan
    if "gain" in name:
        expected = expected * [0.5, 0.5, 0.5, 0.5, 2] + 1
    for given in (path, path.with_name(name.removesuffix(".img") + ".hdr")):
        np.testing.assert_array_equal(read_all(given), expected)
        with open_source(str(given), Reading()) as source, open_dataset(path) as dataset:
            assert source.georeference.placement == dataset.transform
            assert source.wavelengths.tolist() == [450, 650, 1650, 2100, 2300]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"bil", b"BIL").replace(b"samples =", b"Samples="),
        lambda text: text.replace(b"ENVI", b"ENVI\nfwhm = {" + b"1.0, " * 4000 + b"}"),
        lambda text: text + b"description = {caf\xe9\nbands = 3}\n; lines = 2\n",
    ],
    ids=["Notepad", "capitals", "a long line", "free text"],
)
def test_headers_as_users_save_them(tmp_path, edit):
    place = "{UTM, 1, 1, 500000, 4000000, 2, 2, 11, North, WGS-84}"
    header = write_envi(tmp_path / "a [1].img", map_info=place)
    header.write_bytes(edit(header.read_bytes()))
    np.testing.assert_array_equal(read_all(header), CUBE)
    with open_source(str(header), Reading()) as source:
        assert source.georeference.crs == "EPSG:32611"
        assert source.georeference.placement[:6] == (2, 0, 500_000, 0, -2, 4_000_000)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3035", "EPSG:2263"])
def test_envi_as_gdal_writes_it(tmp_path, crs):
    place = {"crs": crs, "transform": Affine(0.5, 0, 10, 0, -0.5, 50)}
    path = write(tmp_path / "a.dat", np.moveaxis(CUBE, 2, 0), driver="ENVI", **place)
    np.testing.assert_array_equal(read_all(path), CUBE)
    with open_source(str(path), Reading()) as source, open_dataset(path) as dataset:
        assert source.georeference.crs == dataset.crs
        assert source.georeference.placement == place["transform"]


def test_the_isofit_samples(data, tmp_path, cli):
    path = data / "formats" / "isofit" / "ang20170323t202244_rdn_7000-7010"
    with open_dataset(path) as dataset:
        np.testing.assert_array_equal(read_all(path), np.moveaxis(dataset.read(), 0, 2))
    code, out, _ = cli("detect", path.parent, "-o", tmp_path / "a")
    assert (code, out.count("nothing was searched")) == (0, 2)
    code, _, err = cli("detect", path, "-o", tmp_path / "b", "--method", "rx")
    assert code == 1
    assert "100 valid pixels are too few" in err
    assert np.isfinite(gpuanom.score(read_all(path), band_axis=2, target_size=2)).all()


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
    code, out, err = cli("detect", header, "-o", tmp_path, "--exclude-wavelengths", "900-1000")
    assert code == 0
    assert "1 contact" in out
    assert "kept 8 bands (1-2, 4-5, 8-11); left out as constant or duplicated: 12" in err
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


def test_gain_is_applied_after_masking(tmp_path):
    stored, gains = CUBE.copy(), np.arange(1, 13) / 4
    stored[3, 4, 5] = 0
    fields = {"data_gain_values": listed(gains), "data_offset_values": listed([9] * 12)}
    header = write_envi(tmp_path / "a.img", stored, dtype="<u2", data_ignore_value=0, **fields)
    assert_close(detected(header)[0], scored(np.where(stored, stored * gains + 9, np.nan)), 1e-4)


def test_a_header_beside_a_tiff_gives_its_bad_bands_and_wavelengths(tmp_path):
    fields = {"bbl": listed([0] + [1] * 11), "wavelength": listed(WAVELENGTHS)}
    header = write_envi(tmp_path / "a.tif", file_type="TIFF", **fields)
    write_tiff(tmp_path / "b.tif").replace(tmp_path / "a.tif")
    found = read_all(header, exclude_wavelengths=((1450, 2000),))
    np.testing.assert_array_equal(found, CUBE[..., 1:11])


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
        (tmp_path / "a.npy", {"band_axis": 2}, "sonar"),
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


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"bbl": "{1, 1, 0}"}, "bbl has 3 values, but needs 12"),
        ({"bbl": listed([0] * 12)}, "no band left"),
        ({"bbl": listed("x" * 12)}, "bbl must hold numbers"),
        ({"lines": 25}, "cut short: expected 48000 bytes, but found 46080"),
        ({"lines": 10**15}, "cut short"),
        ({"lines": -1}, "lines as a whole number"),
        ({"data_type": 7}, "data type 7"),
        ({"data_type": 6, "lines": 12}, "real numbers"),
    ],
)
def test_bad_headers_are_named(tmp_path, fields, message):
    write_envi(tmp_path / "a.img", **fields)
    for name in ("a.hdr", "a.img"):
        with pytest.raises(gpuanom.InputError, match=message):
            read_all(tmp_path / name)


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


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_flight_line_is_streamed_in_two_passes(tmp_path):
    """In a process of its own, where the growth of resident memory can be seen."""
    header = write_envi(tmp_path / "line.img", cube((50, 700), 100), lines=1000)
    (tmp_path / "line.img").write_bytes((tmp_path / "line.img").read_bytes() * 20)
    script = f"""
import re, gpuanom
from gpuanom.io.mapped import MappedArray
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
gpuanom.detect({str(write_envi(tmp_path / "small.img"))!r}, {str(tmp_path)!r})
before, sizes, read = peak(), [], MappedArray.__getitem__
def counted(self, index):
    values = read(self, index)
    sizes.append(values.nbytes)
    return values
MappedArray.__getitem__ = counted
gpuanom.detect({str(header)!r}, {str(tmp_path)!r}, jobs=1, top=3)
print(peak() - before, sum(sizes))
"""
    growth, read = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    size = (tmp_path / "line.img").stat().st_size
    (tmp_path / "line.img").unlink()
    assert growth < size / 2
    assert 2 * size <= read < 2.06 * size  # the rest is the halo between strips
