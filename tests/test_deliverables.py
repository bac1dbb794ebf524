"""The COG, the layers, the merged list, and choosing contacts again."""

import json
import sqlite3
import struct
import sys
from contextlib import closing
from itertools import product

import numpy as np
import pyogrio
import pytest
import tifffile
from PIL import Image
from rasterio import Affine, features
from rasterio.control import GroundControlPoint
from scipy.ndimage import binary_dilation

import gpuanom
from gpuanom.detectors.sonar.method import Sonar
from gpuanom.io.gdal import open_dataset
from gpuanom.ops.targets import drawn_outline
from gpuanom.survey.deliver import coverage, selection, sizes
from gpuanom.survey.review import distribution, pictures
from gpuanom.survey.simulation import simulate
from gpuanom.tiling.source import ArraySource
from gpuanom.window import Window

from .support.scenes import UTM, read, seabed, write
from .support.surveys import contents, run_record, table

TARGETS = [(255, 252), (40, 500, 180), (500, 300), (12, 100), (400, 600, 90)]
IMAGE = seabed((601, 707), TARGETS)
IMAGE[300:, :200] = IMAGE[100:130, 300:340] = np.nan
SMALL = seabed((120, 130), [(60, 60)])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bay.tif", IMAGE, **UTM)
    return tmp_path


def layer(path, name):
    meta, _, shapes, columns = pyogrio.raw.read(path, layer=name)
    return meta["crs"], shapes, dict(zip(meta["fields"], columns, strict=True))


def rings(wkb):
    at = 9
    for _ in range(struct.unpack_from("<I", wkb, 5)[0]):
        (count,) = struct.unpack_from("<I", wkb, at)
        yield np.frombuffer(wkb, "<f8", 2 * count, at + 4).reshape(-1, 2)
        at += 4 + 16 * count


def searched_mask(folder, transform, name="searched"):
    shapes = layer(folder / "contacts.gpkg", name)[1]
    polygons = [{"type": "Polygon", "coordinates": [r.tolist() for r in rings(x)]} for x in shapes]
    return features.rasterize(polygons, IMAGE.shape, transform=transform) > 0


@pytest.mark.parametrize("tile_size", [None, 150])
def test_the_scores_are_a_cog_whose_overviews_keep_every_maximum(tile_size):
    (result,) = gpuanom.detect("bay.tif", "out", tile_size=tile_size)
    path = result.folder / "score.tif"
    expected = gpuanom.score(IMAGE, tile_size=tile_size)
    with open_dataset(path) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.overviews(1), np.isnan(dataset.nodata)) == ([2, 4], True)
        np.testing.assert_array_equal(dataset.read(1), expected)
    for level in range(2):
        even = np.pad(expected, [(0, n % 2) for n in expected.shape], constant_values=np.nan)
        expected = np.fmax.reduce([even[i::2, j::2] for i in (0, 1) for j in (0, 1)])
        with open_dataset(path, overview_level=level) as overview:
            np.testing.assert_array_equal(overview.read(1), expected)

    stored = path.read_bytes()
    with tifffile.TiffFile(path) as tiff:
        np.testing.assert_array_equal(tiff.pages[2].asarray(), expected)
        pages = list(tiff.pages)
    blocks = [x for p in pages[::-1] for x in zip(p.dataoffsets, p.databytecounts, strict=True)]
    blocks = [block for block in blocks if block[1]]
    assert blocks == sorted(blocks)
    assert max(page.offset for page in pages) < blocks[0][0]
    for start, size in blocks:
        assert stored[start - 4 : start] == struct.pack("<I", size)
        assert stored[start + size :][:4] == stored[start + size - 4 :][:4]


@pytest.mark.parametrize(
    "transform", [UTM["transform"], Affine(0.08, 0.06, 500_000, 0.06, -0.08, 5_400_000)]
)
def test_the_layers_hold_the_contacts_and_exactly_what_was_searched(folder, transform):
    write(folder / "bay.tif", IMAGE, crs=UTM["crs"], transform=transform)
    (result,) = gpuanom.detect("bay.tif", "out")
    contacts, searched = result.contacts, ~np.isnan(read(result.folder / "score.tif"))
    crs, points, columns = layer(result.folder / "contacts.gpkg", "contacts")
    assert (crs, len(points)) == ("EPSG:32629", len(TARGETS))
    assert [struct.unpack("<2d", x[5:]) for x in points] == contacts[["x", "y"]].tolist()
    assert list(columns["id"]) == [row["id"] for row in table(result.folder / "contacts.csv")]
    near = binary_dilation(~searched, np.ones((3, 3)), 20, border_value=1)
    assert contacts.near_edge.tolist() == near[contacts.row, contacts.col].tolist()
    assert contacts.near_edge.sum() == 1
    assert contacts.size_m == pytest.approx(contacts.size_px * 0.1, rel=1e-3)

    np.testing.assert_array_equal(searched_mask(result.folder, transform), searched)
    assert result.searched_km2 == pytest.approx(searched.sum() * 0.01 / 0.9996**2 / 1e6, rel=1e-4)
    (area,) = json.loads((result.folder / "searched.geojson").read_text())["features"]
    outer, hole = (np.subtract(ring, ring[0]).T for ring in area["geometry"]["coordinates"])
    turns = [x[:-1] @ y[1:] - x[1:] @ y[:-1] for x, y in (outer, hole)]
    assert turns[0] > 0 > turns[1]


def test_the_searched_area_has_the_longitudes_of_its_contacts(folder):
    write(folder / "a.tif", SMALL, crs="EPSG:4326", transform=Affine(1e-6, 0, 200, 0, -1e-6, 20))
    (result,) = gpuanom.detect("a.tif", "out")
    (area,) = json.loads((result.folder / "searched.geojson").read_text())["features"]
    longitudes = np.array(area["geometry"]["coordinates"][0])[:, 0]
    assert -160 == longitudes.min() < result.contacts.lon[0] < longitudes.max()


@pytest.mark.parametrize("west", [179.99995, -180.00005])
@pytest.mark.parametrize("by_points", [False, True])
def test_a_raster_in_degrees_is_cut_at_the_antimeridian(folder, west, by_points):
    place = {"transform": Affine(1e-6, 0, west, 0, -1e-6, 20)}
    if by_points:
        corners = product((0, 120), (0, 130))
        points = [(r, c, (west + 1e-6 * c + 180) % 360 - 180, 20 - 1e-6 * r) for r, c in corners]
        place = {"gcps": [GroundControlPoint(*point) for point in points]}
    write(folder / "a.tif", SMALL, crs="EPSG:4326", **place)
    (result,) = gpuanom.detect("a.tif", "out")
    assert result.contacts.lon == pytest.approx([-179.999985], abs=5e-6)
    assert result.searched_km2 == pytest.approx(SMALL.size * 0.1046 * 0.1107 / 1e6, rel=1e-2)
    areas = json.loads((result.folder / "searched.geojson").read_text())["features"]
    longitudes = [np.array(area["geometry"]["coordinates"][0])[:, 0] for area in areas]
    spans = sorted((x.min(), x.max()) for x in longitudes)
    assert spans == [(-180, -179.99992), (179.99995, 180)]


def test_a_georeference_that_cannot_be_true_gives_no_longitudes(cli, folder):
    track = [GroundControlPoint(row, 0, 5e5, 5.4e6 - row) for row in (0, 50, 100)]
    write(folder / "line.tif", SMALL, crs=UTM["crs"], gcps=track)
    write(folder / "metres.tif", SMALL, crs="EPSG:4326", transform=UTM["transform"])
    code, _, errors = cli("detect", "line.tif", "metres.tif", "-o", "out")
    assert (code, "control points do not place it" in errors) == (0, True)
    assert [(row["lon"], row["lat"]) for row in table(folder / "out/contacts.csv")] == [
        ("", "")
    ] * 2
    assert not json.loads((folder / "out/searched.geojson").read_text())["features"]


@pytest.mark.parametrize(("limit", "value"), [("_MOST_CELLS", 4000), ("_MOST_EDGES", 300)])
def test_a_simplified_outline_never_claims_an_unsearched_pixel(monkeypatch, limit, value):
    monkeypatch.setattr(coverage, limit, value)
    (result,) = gpuanom.detect("bay.tif", "out")
    searched = ~np.isnan(read(result.folder / "score.tif"))
    claimed = searched_mask(result.folder, UTM["transform"])
    assert not (claimed & ~searched).any()
    assert 0.85 * searched.sum() < claimed.sum() < searched.sum() == result.searched_pixels


def test_ground_with_scattered_nodata_is_partly_searched_and_stays_in_view(
    folder, monkeypatch, rng
):
    monkeypatch.setattr(coverage, "_MOST_CELLS", 4000)
    image = IMAGE.copy()
    image[:, 400:][rng.random((601, 307)) < 0.02] = np.nan
    write(folder / "bay.tif", image, **UTM)
    gpuanom.detect("bay.tif", "out")
    (result,) = gpuanom.select_contacts("out", top=2)
    searched = ~np.isnan(read(result.folder / "score.tif"))
    wholly = searched_mask(result.folder, UTM["transform"])
    partly = searched_mask(result.folder, UTM["transform"], "partly_searched")
    assert not (wholly & (partly | ~searched)).any()
    assert (wholly | partly)[searched].all()
    assert not partly[304:, :192].any()
    green = np.asarray(Image.open(result.folder / "overview.jpg"))[..., 1]
    assert np.corrcoef(green[:, 400:].ravel(), IMAGE[:, 400:].ravel())[0, 1] > 0.6


def test_an_edited_searched_layer_is_made_again_from_the_scores(folder):
    (result,) = gpuanom.detect("bay.tif", "out")
    expected = searched_mask(result.folder, UTM["transform"])
    with closing(sqlite3.connect(result.folder / "contacts.gpkg")) as database, database:
        database.execute("DELETE FROM searched")
    gpuanom.select_contacts("out", overwrite=True)
    np.testing.assert_array_equal(searched_mask(result.folder, UTM["transform"]), expected)


def test_a_gap_between_the_overviews_samples_is_hatched(folder):
    image = seabed((90, 5120))
    image[:, 2001:2003] = np.nan
    write(folder / "long.tif", image, **UTM)
    (result,) = gpuanom.detect("long.tif", "out")
    red, green, _ = np.asarray(Image.open(result.folder / "overview.jpg")).astype(int).T
    assert abs((red - green).mean(axis=1).argmax() - 500) <= 1


def test_sizes_are_those_of_simulated_objects(folder):
    made = simulate(folder / "made", (700, 700), targets=12)
    (result,) = gpuanom.detect(made.seabed, "out")
    for row, col, _, breadth, length in made.targets.tolist():
        contact = min(result.contacts, key=lambda x: abs(x.row - row) + abs(x.col - col))
        true_length = 0.1 * np.ptp(drawn_outline(breadth, length, 0)[:, 1])
        assert contact.size_m == pytest.approx(true_length, rel=0.12)


@pytest.mark.parametrize("scale", [3, 8])
def test_a_large_object_is_measured_in_its_own_pixels(folder, scale):
    write(folder / "a.tif", seabed((700, 700), [(200, 330, 30)], scale=scale), **UTM)
    (contact,) = gpuanom.detect("a.tif", "out", target_size=20 * scale, top=1)[0].contacts
    assert contact.size_m == pytest.approx(scale * 1.5, rel=0.12)


def test_a_window_read_in_strips_has_every_third_pixel(monkeypatch):
    monkeypatch.setattr(pictures, "_VALUES_AT_ONCE", 200)
    found = pictures.shown_in(ArraySource(SMALL), Window(-4, 100, 50, 41), 3)
    expected = np.pad(SMALL, 20, constant_values=np.nan)[16:66:3, 120:161:3]
    np.testing.assert_array_equal(found, [expected])


def test_bare_seabed_seldom_has_a_size_and_a_bar_has_its_length():
    patches = [seabed((61, 61), seed=seed)[None] for seed in range(50)]
    assert sum(np.isfinite(sizes.extent(patch)[0]) for patch in patches) <= 7
    bar = np.ones((1, 61, 61), np.float32)
    assert np.isnan(sizes.extent(bar)).all()
    bar[:, 20:41, 28:33], bar[:, :, :9] = 5, np.nan
    assert sizes.extent(bar) == pytest.approx((21, 0), abs=0.1)


def test_a_density_with_no_crs_is_refused_before_scoring(folder, monkeypatch):
    write(folder / "plain.tif", SMALL)
    monkeypatch.delattr(Sonar, "score")
    with pytest.raises(gpuanom.InputError, match="no CRS"):
        gpuanom.detect("plain.tif", "out", per_km2=5)


def test_results_beside_an_input_are_not_taken_for_inputs(folder):
    (folder / "site").mkdir()
    write(folder / "site/site.tif", SMALL)
    for _ in range(2):
        assert len(gpuanom.detect("site", ".", overwrite=True)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_distribution_is_the_histogram(seed):
    rng = np.random.default_rng(seed)
    scores = (rng.standard_t(3, 50_000) + rng.choice([0, 30])) * 10.0 ** rng.integers(-6, 6)
    odd = [np.nan, -np.nan, np.inf, -np.inf]
    bars = distribution.bars(distribution.counts(np.append(scores, odd)))
    assert sum(bars["counts"]) == len(scores)
    assert np.abs(bars["counts"] - np.histogram(scores, bars["edges"])[0]).max() < 250


@pytest.mark.parametrize(
    ("option", "value"), [("threshold", 14), ("top", 40), ("top", 0), ("per_km2", 3000)]
)
def test_choosing_again_equals_detecting_that_way(cli, folder, monkeypatch, option, value):
    (first,) = gpuanom.detect("bay.tif", "out")
    (expected,) = gpuanom.detect("bay.tif", "direct", **{option: value})
    monkeypatch.delattr(Sonar, "score")
    code, out, _ = cli("contacts", "out", f"--{option.replace('_', '-')}", value)
    assert (code, f": {len(expected.contacts)} contacts" in out) == (0, True)
    for name in ("contacts.csv", "contacts.geojson", "report.html"):
        assert contents(first.folder)[name] == contents(expected.folder)[name]
    assert searched_mask(first.folder, UTM["transform"]).sum() == first.searched_pixels
    count = {"top": round(value * first.searched_km2)} if option == "per_km2" else {option: value}
    peaks = gpuanom.find_contacts(read(first.folder / "score.tif"), **count)
    assert expected.contacts[["row", "col", "score"]].tolist() == peaks.tolist()
    assert list(expected.contacts.id[:5]) == list(first.contacts.id[: len(expected.contacts)])


def test_choosing_again_needs_only_the_scores_and_keeps_edits(cli, folder):
    (result,) = gpuanom.detect("bay.tif", "out")
    (folder / "bay.tif").unlink()
    (result.folder / "contacts.gpkg").unlink()
    code, _, err = cli("contacts", result.folder, "--top", 2)
    assert (code, "chips show scores" in err) == (0, True)
    assert searched_mask(result.folder, UTM["transform"]).sum() == result.searched_pixels
    with (result.folder / "contacts.csv").open("a") as file:
        file.write("dive on 2\n")
    before = contents(result.folder)
    code, _, err = cli("contacts", result.folder)
    assert (code, "has been edited" in err, contents(result.folder)) == (1, True, before)
    assert len(gpuanom.select_contacts(result.folder, overwrite=True)[0].contacts) == len(TARGETS)


@pytest.mark.parametrize("command", ["contacts out/bay", "detect bay.tif -o out --resume"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: '{"format_version": 1}', "cut short"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "later gpuanom"),
    ],
)
def test_an_unreadable_record_gets_one_line(cli, folder, command, damage, message):
    cli("detect", "bay.tif", "-o", "out")
    path = folder / "out/bay/run.json"
    path.write_text(damage(path.read_text()))
    code, _, err = cli(*command.split())
    assert (code, len(err.splitlines()), message in err) == (1, 1, True)


def test_too_many_contacts_keep_the_strongest_and_say_so(cli, folder, monkeypatch):
    monkeypatch.setattr(selection, "MOST_CONTACTS", 7)
    code, _, err = cli("detect", "bay.tif", "-o", "out", "--threshold", 0)
    assert (code, "more than 7 contacts" in err) == (0, True)
    peaks = gpuanom.find_contacts(read(folder / "out/bay/score.tif"), top=7)
    assert [int(row["row"]) for row in table(folder / "out/bay/contacts.csv")] == list(peaks.row)
    assert run_record(folder / "out/bay")["capped"]
    assert len(gpuanom.select_contacts("out", top=20)[0].contacts) == 20


def test_a_glob_gives_one_merged_list_in_which_names_stay_text(cli, folder):
    names = ["=1+1.tif", "é x!;=2.tif", "<script>.tif", "contacts.csv.tif"]
    (folder / "in").mkdir()
    for name in names:
        write(folder / "in" / name, SMALL, **UTM)
    (folder / "in/labels.txt").touch()
    assert cli("detect", "in/*", "bay.tif", "-o", "out")[0] == 0
    rows = table(folder / "out/contacts.csv")
    assert {row["input"] for row in rows} == {"'=1+1.tif", "bay.tif", *names[1:]}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert [int(row["rank"]) for row in rows] == list(range(1, 10))
    assert rows == sorted(rows, key=lambda row: -float(row["score"]))
    assert len({row["id"] for row in rows}) == 9
    crs, points, columns = layer(folder / "out/contacts.gpkg", "contacts")
    assert (crs, len(points), "=1+1.tif" in columns["input"]) == ("EPSG:4326", 9, True)
    assert len(layer(folder / "out/contacts.gpkg", "searched")[1]) == 5

    assert cli("contacts", "out/bay", "--top", 1)[0] == 0
    assert len(table(folder / "out/contacts.csv")) == 5
    assert len(cli("detect", "**/*.tif", "-o", "out", "--overwrite")[1].splitlines()) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="needs a name that is not UTF-8")
def test_a_name_that_gdal_cannot_take_does_not_stop_the_batch(folder):
    (folder / "caf\udce9.tif").touch()
    with pytest.raises(gpuanom.BatchError, match=r"1 of 2 inputs failed.*not UTF-8"):
        gpuanom.detect(".", "out")


def test_a_list_that_is_the_users_own_is_not_replaced(cli, folder):
    (folder / "contacts.csv").write_text("name,phone")
    code, _, err = cli("detect", "bay.tif", write(folder / "b.tif", SMALL), "-o", ".")
    assert (code, "not updated" in err) == (0, True)
    assert (folder / "contacts.csv").read_text() == "name,phone"


def test_a_later_input_with_the_same_stem_gets_its_own_folder(folder):
    (folder / "day2").mkdir()
    other = write(folder / "day2/bay.tif", SMALL, **UTM)
    (first,) = gpuanom.detect("bay.tif", "out")
    before = contents(first.folder)
    (second,) = gpuanom.detect(other, "out", overwrite=True)
    assert contents(first.folder) == before
    assert len(table(folder / "out/contacts.csv")) == len(TARGETS) + 1
    both = gpuanom.detect(["bay.tif", other], "out", resume=True)
    assert [result.folder for result in both] == [first.folder, second.folder]
