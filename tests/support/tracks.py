"""Sonar tracks whose true positions are known, and control points on them."""

import numpy as np
from rasterio.control import GroundControlPoint

SHAPE = (4000, 1000)


def track(kind, shape=SHAPE, metres=(0.1, 0.1)):
    """The function from rows and columns, counted from the corner, to x and y in metres."""
    length = shape[0] * metres[0]

    def ground(rows, cols):
        along = np.asarray(rows) * metres[0]
        aside = (np.asarray(cols) - shape[1] / 2) * metres[1]
        if kind == "straight":
            heading = np.radians(30)
            x, y = along * np.sin(heading), along * np.cos(heading)
        elif kind == "weave":
            heading = 0
            x, y = length / 50 * np.sin(4 * np.pi * along / length), along
        else:
            radius = length / np.radians({"turn": 90, "hairpin": 200}[kind])
            heading = along / radius
            x, y = radius * (1 - np.cos(heading)), radius * np.sin(heading)
        return np.array([5e5 + x + aside * np.cos(heading), 6e6 + y - aside * np.sin(heading)])

    return ground


def lattice(rows, cols, shape=SHAPE):
    """``(2, rows * cols)`` pixels, from edge to edge."""
    return np.mgrid[0 : shape[0] : rows * 1j, 0 : shape[1] : cols * 1j].reshape(2, -1)


def control_points(pixels, ground):
    return [GroundControlPoint(*point) for point in np.vstack([pixels, ground]).T.tolist()]
