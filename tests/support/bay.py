"""A mosaic with targets and gaps, and a look into the layers of its results."""

import struct

import numpy as np
import pyogrio
import pytest
from rasterio import features

from .scenes import UTM, seabed, write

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
