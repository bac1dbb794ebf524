"""Any raster that GDAL reads, as a source of tiles."""

from __future__ import annotations

import math
import queue
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from ..detectors.protocol import Scene
from ..errors import InputError
from ..window import Window
from .emptiness import Occupancy, occupancy
from .gdal import explained, open_dataset
from .georeference import Georeference

_COLOURS = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]


class RasterSource:
    """Pixels in physical values: palettes are looked up, and scale and offset applied.

    A pixel is valid if no band in use masks it, by nodata, alpha or a mask band. `nodata` marks a
    value besides those. `bands` counts from 1, and defaults to all but alpha.
    """

    def __init__(
        self,
        name: str,
        bands: Sequence[int] | None = None,
        nodata: float | None = None,
        raw: bool = False,
    ) -> None:
        self.name, self._nodata, self._raw = name, nodata, raw
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        self._shared = False
        try:
            with self._dataset() as dataset:
                self._describe(dataset, bands)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._shared = False
        while not self._idle.empty():
            self._idle.get().close()

    def cache_bytes(self, rows: int) -> int:
        """What GDAL must keep so that tiles this high do not decode a strip again and again."""
        return rows * self._row_bytes if self._shared else 0

    @property
    def files(self) -> list[str]:
        """Every file that the pixels come from."""
        with self._dataset() as dataset:
            return _files(dataset)

    def is_empty(self, window: Window) -> bool:
        """True only if the file's layout shows that the window has no valid pixel."""
        return self._occupancy is not None and self._occupancy.is_empty(window)

    @cached_property
    def _occupancy(self) -> Occupancy | None:
        with self._dataset() as dataset:
            band, marks = self.bands[0], (self._tagged[0], self._nodata)
            alphas = self._alpha_bands if dataset.interleaving == Interleaving.pixel else []

            def holds_data(window: Window) -> bool:
                """Judged only by what is stored in the blocks of the first band."""
                values = dataset.read(band, window=window.ranges)
                masks = [
                    np.isfinite(values),
                    *(_differs(values, x) for x in marks if x is not None),
                ]
                masks += [dataset.read(alpha, window=window.ranges) > 0 for alpha in alphas]
                return bool(np.logical_and.reduce(masks).any())

            return occupancy(dataset, band, holds_data)

    def read(self, window: Window) -> tuple[np.ndarray, list[np.ndarray]]:
        where = window.ranges
        with self._dataset() as dataset:
            pixels = dataset.read(self.bands, window=where)
            masks = [dataset.read_masks(band, window=where) > 0 for band in self._masked_bands]
            masks += [dataset.read(band, window=where) > 0 for band in self._alpha_bands]
        for band, value in zip(pixels, self._tagged, strict=True):
            masks += [_differs(band, x) for x in (value, self._nodata) if x is not None]
        if self._palette is not None:
            *colours, alpha = self._palette.take(pixels[0], axis=1, mode="clip")
            return np.stack(colours), [*masks, alpha > 0]
        if self._scaling is not None:
            with np.errstate(over="ignore"):
                pixels = pixels * self._scaling[0] + self._scaling[1]
        return pixels, masks

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        """A handle that no other thread is using."""
        # GDAL's short cut for whole PNG files does not notice one that is cut short.
        with explained(InputError, "cannot be read"), rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO"):
            try:
                dataset = self._idle.get(block=self._shared)
            except queue.Empty:
                dataset = open_dataset(self.name)
            try:
                yield dataset
            finally:
                self._idle.put(dataset)

    def _describe(self, dataset: Any, bands: Sequence[int] | None) -> None:
        roles = dict(enumerate(dataset.colorinterp, 1))
        self._alpha_bands = [band for band, role in roles.items() if role == ColorInterp.alpha]
        self.bands = _chosen_bands(dataset, roles, bands)
        kinds = {dataset.dtypes[band - 1] for band in self.bands}
        if len(kinds) > 1 or any(kind.startswith("complex") for kind in kinds):
            raise InputError(
                f"bands must hold one type of real number, not {', '.join(sorted(kinds))}"
            )

        self._tagged = [dataset.nodatavals[band - 1] for band in self.bands]
        flags = {band: set(dataset.mask_flag_enums[band - 1]) for band in self.bands}
        handled = {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha}
        self._masked_bands = [band for band in self.bands if not flags[band] & handled]
        if MaskFlags.per_dataset in flags[self.bands[0]]:
            del self._masked_bands[1:]

        self._palette = None
        if [roles[band] for band in self.bands] == [ColorInterp.palette] and not self._raw:
            colours = dataset.colormap(self.bands[0])
            self._palette = np.array([colours[i] for i in range(len(colours))], np.uint8).T
        scaling = np.array([dataset.scales, dataset.offsets])[
            :, np.array(self.bands) - 1, None, None
        ]
        self._scaling = (
            None if self._raw or ((scaling[0] == 1).all() and not scaling[1].any()) else scaling
        )

        self.encoding = repr([self._tagged, scaling.ravel().tolist()])  # a sidecar can change it

        count = 3 if self._palette is not None else len(self.bands)
        self.scene = Scene(dataset.shape, count, is_colour=count == 3)
        self.georeference = Georeference.of(dataset)
        # Strips are decoded whole, so threads share one handle and its cache.
        self._shared = dataset.block_shapes[0][1] >= dataset.width
        self._row_bytes = dataset.width * dataset.count * np.dtype(kinds.pop()).itemsize


def _files(dataset: Any) -> list[str]:
    # A GIS writes statistics and overviews beside any raster that it shows.
    files = [name for name in dataset.files if not name.endswith((".aux.xml", ".ovr"))]
    for member in [name for name in files[1:] if name.lower().endswith(".vrt")]:
        with open_dataset(member) as inner:
            files += _files(inner)
    return files


def _chosen_bands(
    dataset: Any, roles: dict[int, ColorInterp], asked: Sequence[int] | None
) -> list[int]:
    if not roles:
        inside = ", ".join(dataset.subdatasets) or "none"
        raise InputError(f"has no bands of its own; give one of its subdatasets: {inside}")
    if asked:
        for band in asked:
            if band not in roles:
                raise InputError(f"has no band {band}; its bands are 1 to {len(roles)}")
        return list(asked)
    bands = [band for band, role in roles.items() if role != ColorInterp.alpha] or list(roles)
    if sorted(roles[band] for band in bands) == _COLOURS:
        bands.sort(key=lambda band: roles[band])
    return bands


def _differs(band: np.ndarray, nodata: float) -> np.ndarray:
    if band.dtype.kind != "f" or math.isnan(nodata):
        return np.asarray(band != nodata)
    with np.errstate(over="ignore", invalid="ignore"):
        # The extremes of a float type are often tagged with too few digits.
        if abs(nodata) > 1e30:
            return np.asarray(~(band / np.float64(nodata) > 0.99))
        return np.asarray(band != band.dtype.type(nodata))
