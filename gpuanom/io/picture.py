"""A picture of a sonar image, with rings around its contacts."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from .writing import write_png

_RING = 255  # the palette index that the image leaves free
_RING_RADIUS = 22


def write_picture(path: Path, image: np.ndarray, contacts: np.ndarray) -> None:
    """Write an 8-bit image as a PNG in the usual copper, with `contacts` as ``(n, 2)`` pixels."""
    indices = np.minimum(image, _RING - 1)
    rows, cols = np.ogrid[: image.shape[0], : image.shape[1]]
    for row, col in contacts:
        indices[np.abs(np.hypot(rows - row, cols - col) - _RING_RADIUS) < 1.2] = _RING
    copper = np.outer(range(_RING), (1.9, 1.2, 0.55)).clip(0, 255)
    write_png(path, indices, np.vstack([copper, (0, 255, 255)]))
