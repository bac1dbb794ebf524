"""Any raster that GDAL reads, as a source of tiles."""

from __future__ import annotations

import math
import queue
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from ..detectors.protocol import Scene
from ..errors import InputError
from ..limits import check_block, check_scene
from ..tiling.bands import live_bands
from ..window import Window
from .emptiness import Occupancy, occupancy
from .gdal import GDAL_ERRORS, explained, open_dataset
from .georeference import Georeference
from .nodata import present, unmarked
from .protocol import FileSource
from .reading import AS_IT_IS, Reading, in_nanometres

_COLOURS = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
_HELD_BYTES = 1 << 22


class RasterSource(FileSource):
    """Pixels in physical values: palettes are looked up, and scale and offset applied.

    A pixel is valid if no band in use masks it, by nodata, alpha or a mask band. `good` and
    `wavelengths` have an entry for each band, and come from a header that GDAL does not read.
    """

    def __init__(
        self,
        name: str,
        reading: Reading = AS_IT_IS,
        good: Sequence[bool] | None = None,
        wavelengths: np.ndarray | None = None,
        **open_options: str,
    ) -> None:
        self.name, self._reading, self._open_options = name, reading, open_options
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        self._shared = self._is_tiff = False
        self._held: tuple[np.ndarray, list[np.ndarray]] | None = None
        self._failure: Exception | None = None
        try:
            with self._dataset() as dataset:
                _check_layout(dataset)
                self._is_tiff = dataset.driver == "GTiff"
                self._choose_bands(dataset, good, wavelengths)
                self._describe_values(dataset)
                self.georeference = Georeference.of(dataset)
                # Strips are decoded whole, so threads share one handle and its cache.
                self._shared = self.scene.block[1] >= dataset.width
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._shared = False
        while not self._idle.empty():
            self._idle.get().close()

    def cache_bytes(self, rows: int) -> int:
        # Many bands are read in whole blocks and full-width tiles, so nothing is worth keeping.
        return rows * self._row_bytes if self._shared and self.scene.bands <= 3 else 0

    @property
    def files(self) -> list[str]:
        with self._dataset() as dataset:
            return _files(dataset)

    def is_empty(self, window: Window) -> bool:
        return self._occupancy is not None and self._occupancy.is_empty(window)

    @cached_property
    def _occupancy(self) -> Occupancy | None:
        with self._dataset() as dataset:
            band = self.bands[0]
            alphas = self._alpha_bands if dataset.interleaving == Interleaving.pixel else []

            def holds_data(window: Window) -> bool:
                """Judged only by what is stored in the blocks of the first band."""
                masks = [present(dataset.read(band, window=window.ranges), self._marks[band])]
                masks += [dataset.read(alpha, window=window.ranges) > 0 for alpha in alphas]
                return bool(np.logical_and.reduce(masks).any())

            return occupancy(dataset, band, holds_data)

    def read(self, window: Window) -> tuple[np.ndarray, list[np.ndarray]]:
        whole = Window.whole(self.scene.shape)
        if whole.rows * self._row_bytes > _HELD_BYTES or self._scaling is not None:
            return self._decoded(window)
        # A small raster is decoded once, for fitting, scoring and every contact's patches.
        self._held = self._held or self._decoded(whole)
        pixels, masks = self._held
        return pixels[:, *window.slices], [mask[window.slices] for mask in masks]

    def _decoded(self, window: Window) -> tuple[np.ndarray, list[np.ndarray]]:
        where = window.ranges
        with self._dataset() as dataset:
            pixels = dataset.read(self.bands, window=where)
            masks = [dataset.read_masks(band, window=where) > 0 for band in self._masked_bands]
            masks += [dataset.read(band, window=where) > 0 for band in self._alpha_bands]
        for band, values in zip(self.bands, pixels, strict=True):
            masks += unmarked(values, self._marks[band])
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
        is_ready = self._is_tiff and rasterio.env.hasenv()  # an Env takes as long as a small read
        with (
            explained(InputError, "cannot be read"),
            nullcontext() if is_ready else rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO"),
        ):
            try:
                dataset = self._idle.get(block=self._shared)
            except queue.Empty:
                dataset = open_dataset(self.name, **self._open_options)
            try:
                # A VRT reports a missing member once, and from then on reads it as a hole.
                if self._failure is not None:
                    raise self._failure
                yield dataset
            except GDAL_ERRORS as error:
                self._failure = error
                raise
            finally:
                self._idle.put(dataset)

    def _choose_bands(
        self, dataset: Any, good: Sequence[bool] | None, wavelengths: np.ndarray | None
    ) -> None:
        roles = dict(enumerate(dataset.colorinterp, 1))
        self._alpha_bands = [band for band, role in roles.items() if role == ColorInterp.alpha]
        self._marks = {
            band: (tagged, self._reading.nodata)
            for band, tagged in enumerate(dataset.nodatavals, 1)
        }

        def are_colours(bands: list[int]) -> bool:
            return sorted(roles[band] for band in bands) == _COLOURS

        usual = [band for band in roles if band not in self._alpha_bands] or list(roles)
        if are_colours(usual):
            usual.sort(key=roles.__getitem__)
        usual = [band for band in usual if good is None or good[band - 1]]
        wavelengths = _wavelengths(dataset) if wavelengths is None else wavelengths
        bands = self._reading.choose(dataset.count, usual, wavelengths)
        self._row_bytes = dataset.width * dataset.count * _one_type(dataset, bands).itemsize
        if not are_colours(bands):
            live = live_bands(partial(self._present, dataset, bands), dataset.shape, len(bands))
            bands = [bands[index] for index in live]

        self._palette = None
        if [roles[band] for band in bands] == [ColorInterp.palette] and not self._reading.raw:
            colours = dataset.colormap(bands[0])
            self._palette = np.array([colours[i] for i in range(len(colours))], np.uint8).T
        is_colour = self._palette is not None or are_colours(bands)
        count = 3 if is_colour else len(bands)
        self.scene = Scene(dataset.shape, count, is_colour, dataset.block_shapes[0])
        self.bands = bands
        self.wavelengths = None if wavelengths is None else wavelengths[np.array(bands) - 1]

    def _present(self, dataset: Any, bands: list[int], window: Window) -> np.ndarray:
        pixels = dataset.read(bands, window=window.ranges)
        return np.stack([present(x, self._marks[b]) for b, x in zip(bands, pixels, strict=True)])

    def _describe_values(self, dataset: Any) -> None:
        flags = {band: set(dataset.mask_flag_enums[band - 1]) for band in self.bands}
        handled = {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha}
        self._masked_bands = [band for band in self.bands if not flags[band] & handled]
        if MaskFlags.per_dataset in flags[self.bands[0]]:
            del self._masked_bands[1:]

        scaling = np.array([dataset.scales, dataset.offsets])[:, np.array(self.bands) - 1]
        is_plain = self._reading.raw or ((scaling[0] == 1).all() and not scaling[1].any())
        self._scaling = None if is_plain else scaling[..., None, None]
        self.encoding = repr([dataset.nodatavals, scaling.tolist()])


def _check_layout(dataset: Any) -> None:
    if not dataset.count:
        inside = ", ".join(dataset.subdatasets) or "none"
        raise InputError(f"has no bands of its own; give one of its subdatasets: {inside}")
    if dataset.driver == "GTiff" and len(pages := _full_pages(dataset)) > 1:
        raise InputError(f"has {len(pages)} pages; give each by name, such as {pages[0]}")
    check_scene(dataset.shape, dataset.count)
    together = dataset.count if dataset.interleaving == Interleaving.pixel else 1
    # GDAL has a complex integer, which NumPy lacks.
    size = np.dtype(dataset.dtypes[0].removeprefix("complex_")).itemsize
    check_block(math.prod(dataset.block_shapes[0]) * together * size)


def _full_pages(dataset: Any) -> list[str]:
    """GDAL opens a TIFF at its first page. Others of that size are images, and not previews."""
    if dataset.name.upper().startswith("GTIFF_DIR:"):
        return []
    tags, size = dataset.tags(ns="SUBDATASETS"), f"({dataset.width}P x {dataset.height}L"
    return [tags[key.replace("DESC", "NAME")] for key in tags if size in tags[key]]


def _one_type(dataset: Any, bands: list[int]) -> np.dtype:
    kinds = {dataset.dtypes[band - 1] for band in bands}
    if len(kinds) > 1 or any(kind.startswith("complex") for kind in kinds):
        raise InputError(f"bands must hold one type of real number, not {', '.join(sorted(kinds))}")
    return np.dtype(str(kinds.pop()))


def _files(dataset: Any) -> list[str]:
    if dataset.driver == "Zarr" and not dataset.name.startswith("ZARR:"):
        return [dataset.name]  # GDAL lists a store's metadata, but not its chunks
    # A GIS writes statistics and overviews beside any raster that it shows.
    files = [name for name in dataset.files if not name.endswith((".aux.xml", ".ovr"))]
    for member in [name for name in files[1:] if name.lower().endswith(".vrt")]:
        with open_dataset(member) as inner:
            files += _files(inner)
    return files


def _wavelengths(dataset: Any) -> np.ndarray | None:
    """From the tags that GDAL gives each band, and keeps when it converts an ENVI cube."""
    tags = [{k.lower(): v for k, v in dataset.tags(band).items()} for band in dataset.indexes]
    try:
        if "wavelength" in tags[0]:
            unit = tags[0].get("wavelength_units") or dataset.tags().get("wavelength_units", "")
            return in_nanometres(np.array([tag["wavelength"] for tag in tags], float), unit)
        imagery = [dataset.tags(band, "IMAGERY") for band in dataset.indexes]
        return in_nanometres(np.array([t["CENTRAL_WAVELENGTH_UM"] for t in imagery], float), "um")
    except (KeyError, ValueError):
        return None
