"""A picture of a sonar image, with rings around its contacts."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..errors import OutputError
from .gdal import explained, open_dataset

_RING = 255  # the palette index that the image leaves free
_RING_RADIUS = 22


def write_picture(path: Path, image: np.ndarray, contacts: np.ndarray) -> None:
    """Write an 8-bit image as a PNG in the usual copper, with `contacts` as ``(n, 2)`` pixels."""
    indices = np.minimum(image, _RING - 1)
    rows, cols = np.ogrid[: image.shape[0], : image.shape[1]]
    for row, col in contacts:
        indices[np.abs(np.hypot(rows - row, cols - col) - _RING_RADIUS) < 1.2] = _RING
    copper = np.outer(range(_RING), (1.9, 1.2, 0.55)).clip(0, 255).astype(int).tolist()
    size = {"height": image.shape[0], "width": image.shape[1], "count": 1, "dtype": "uint8"}
    with (
        explained(OutputError, f"cannot write {path.name}"),
        open_dataset(path, "w", driver="PNG", **size) as picture,
    ):
        picture.write(indices, 1)
        picture.write_colormap(1, {**dict(enumerate(map(tuple, copper))), _RING: (0, 255, 255)})
