"""report.html, in a real browser."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

import gpuanom
from gpuanom.contacts.patches import Lattice, patches, shown
from gpuanom.core.window import Window
from gpuanom.detectors.protocol import Scene
from gpuanom.detectors.sonar.method import Sonar
from gpuanom.inputs.arrays import ArraySource
from gpuanom.survey.outputs import pictures

from ..support.scenes import UTM, seabed, write

pytestmark = pytest.mark.xdist_group("browser")

RANKS = "cards => cards.map(card => +card.dataset.rank)"
CHIP = "chip => [...chip.getContext('2d').getImageData(0, 0, 64, 64).data]"
IS_DRAWN = "document.querySelector('.card canvas').getContext('2d').getImageData(0,0,1,1).data[3]"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or pytest.skip("no browser: install Debian's chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )


@pytest.fixture
def visit(browser):
    """Open a report, which must raise no error and ask for nothing else."""
    page = browser.new_page(viewport={"width": 1400, "height": 900}, bypass_csp=True)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda x: x.url.startswith(("file:", "data:")) or faults.append(x))

    def opened(result):
        page.goto((result.folder / "report.html").as_uri())
        return page

    yield opened
    page.close()
    assert not faults


def test_the_page_shows_each_contact_where_it_is(visit, tmp_path):
    image = seabed((300, 400), [(80, 300, 180), (200, 100), (10, 200)])
    image[250:] = np.nan
    name = "=é <script>alert(1) <img src=x onerror=alert(1)> {{7}}.tif"
    (result,) = gpuanom.detect(write(tmp_path / name, image, **UTM), tmp_path / "out")
    page, contacts = visit(result), result.contacts
    assert page.inner_text("h1") == name
    assert "83.3% of the raster" in page.inner_text("dl")
    assert "does not certify any area as clear" in page.inner_text("#caution")
    assert "threshold 70" in page.text_content("#scores")

    page.select_option("#sort", "col")
    assert page.eval_on_selector_all(".card", RANKS) == list(contacts.rank[contacts.col.argsort()])
    page.wait_for_function(IS_DRAWN)
    chip = np.reshape(page.eval_on_selector(".card canvas", CHIP), (64, 64, 4))[..., 0]
    first = contacts[contacts.col.argmin()]
    around = image[Window(first.row - 32, first.col - 32, 64, 64).slices]
    assert np.corrcoef(chip.ravel(), around.ravel())[0, 1] > 0.9

    scale = page.locator("#map").bounding_box()["width"] / 400
    page.click("#map canvas", position={"x": first.col * scale, "y": first.row * scale})
    assert first.id in page.inner_text("#chosen")
    page.check("#inner")
    assert page.locator(".card").count() == 2

    red, green, _ = np.array(Image.open(result.folder / "overview.jpg"), float).mean(axis=1).T
    assert (red - green)[255:].min() > 25 > 3 > np.abs(red - green)[:235].max()


def test_ten_thousand_contacts_make_one_page_of_cards(visit, tmp_path, monkeypatch, rng):
    monkeypatch.setattr(Sonar, "separation", 2)
    monkeypatch.setattr(Sonar, "score", lambda self, tile: tile.pixels[tile.local_core.slices])
    path = write(tmp_path / "a.tif", rng.random((350, 350), np.float32))
    (result,) = gpuanom.detect(path, tmp_path / "out", threshold=0)
    assert len(result.contacts) > 10_000
    page = visit(result)
    assert "strongest 10,000" in page.inner_text("header")
    assert page.locator("*").count() < 2000
    page.check("#reverse")
    page.click("#next")
    assert page.eval_on_selector_all(".card", RANKS) == list(range(9880, 9760, -1))


def test_a_raster_with_no_data_does_not_look_clear(visit, tmp_path):
    path = write(tmp_path / "a.tif", np.zeros((90, 90), np.uint8), nodata=0, **UTM)
    page = visit(gpuanom.detect(path, tmp_path / "out")[0])
    assert "Nothing was searched" in page.inner_text("header")


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 200])
def test_chips_show_any_number_of_bands(bands, rng):
    cube = rng.random((bands, 40, 40), np.float32)
    cube[:, 18:23, 18:23] += 9
    source = ArraySource(cube, band_axis=0)
    sheets = pictures.ChipSheets()
    for stack in patches(source, np.array([[20, 20], [0, 39]]), pictures.chip_shape((3, 3))):
        sheets.add(stack)
    (sheet,) = sheets.jpegs()
    grey = np.array(Image.open(io.BytesIO(sheet)).convert("L"))
    assert grey.shape == (64, 128)
    assert grey[32, 32] > 200 > 50 > grey[10, 10]


@pytest.mark.parametrize("seed", range(10))
def test_any_tiling_samples_the_same_overview(seed):
    rng = np.random.default_rng(seed)
    image = rng.random((1, 30, rng.integers(20, 9000)), np.float32)
    lattice, whole = Lattice.over(Scene(image.shape[1:])), Window.whole(image.shape)
    samples = lattice.blank(whole)
    for core in whole.split((int(rng.integers(3, 40)), int(rng.integers(50, 900)))):
        window = core.grown((4, 9)).clipped(whole)
        seen = shown(image[:, *window.slices], [], lattice.picks(core, window))
        samples[:, *lattice.points(core).slices] = seen
    np.testing.assert_array_equal(samples, image[:, :: lattice.step, :: lattice.step])
