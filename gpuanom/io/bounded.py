"""A file of which only the part inside a box on the ground counts as data."""

from __future__ import annotations

import numpy as np

from ..errors import InputError
from ..inputs.reading import Bounds
from ..inputs.source import Source
from ..window import Window
from .protocol import FileSource


class Bounded(FileSource):
    """It keeps the file's grid, so rows, columns, labels and the georeference need no shifting."""

    def __init__(self, source: FileSource, bounds: Bounds) -> None:
        self._source, self.name, self.encoding = source, source.name, source.encoding
        self.scene, self.georeference = source.scene, source.georeference
        self.interpretation = source.interpretation
        self.bands, self.wavelengths = source.bands, source.wavelengths
        x = np.array(bounds)[[0, 2, 2, 0]]
        y = np.array(bounds)[[1, 1, 3, 3]]
        # In a rotated raster the box is any parallelogram.
        self._corners = self.georeference.rowcol(np.array([x, y])).T
        near, far = (
            np.clip(edge, 0, self.scene.shape).astype(int)
            for edge in (np.floor(self._corners.min(axis=0)), np.ceil(self._corners.max(axis=0)))
        )
        self._around = Window(*near.tolist(), *(far - near).tolist())
        if not self._around.size:
            raise InputError(f"lies outside --bounds; in its own CRS it covers {self._extent()}")

    @property
    def files(self) -> list[str]:
        return self._source.files

    def read(self, window: Window, scale: float = 1.0) -> tuple[np.ndarray, list[np.ndarray]]:
        pixels, masks = self._source.read(window, scale)
        return pixels, [*masks, self._inside(window)]

    def pictured(self) -> Source:
        return self._source.pictured()

    def close(self) -> None:
        self._source.close()

    def is_empty(self, window: Window) -> bool:
        return not window.clipped(self._around).size or self._source.is_empty(window)

    def cache_bytes(self, rows: int) -> int:
        return self._source.cache_bytes(rows)

    def _inside(self, window: Window) -> np.ndarray:
        """The pixels whose centres lie on the same side of each edge as the box's middle."""
        rows, cols = (index + 0.5 for index in np.ogrid[window.slices])
        inside, middle = np.ones(window.shape, bool), self._corners.mean(axis=0)
        for start, end in zip(self._corners, np.roll(self._corners, 1, axis=0), strict=True):
            inwards = (end - start)[::-1] * (1, -1)
            inwards *= np.sign(inwards @ (middle - start))
            inside &= inwards[0] * (rows - start[0]) >= inwards[1] * (start[1] - cols)
        return inside

    def _extent(self) -> str:
        rows, cols = np.array(self.scene.shape)[:, None] * [[0, 0, 1, 1], [0, 1, 0, 1]] - 0.5
        xy = self.georeference.xy(rows, cols)
        return " ".join(f"{edge:.10g}" for edge in (*xy.min(axis=1), *xy.max(axis=1)))
