"""Any raster that GDAL reads, as a container of bands."""

from __future__ import annotations

import math
import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Interleaving, MaskFlags

from ..detectors.validity.nodata import equals
from ..errors import InputError
from ..inputs.reading import AS_IT_IS, Reading
from ..inputs.source import ImageSource
from ..limits import check_block, check_scene
from ..window import Window
from .emptiness import Occupancy, occupancy
from .gdal import GDAL_ERRORS, explained, open_dataset
from .georeference import Georeference
from .protocol import FileSource
from .raster_metadata import raster_metadata

HoldsData = Callable[[Sequence[int], np.ndarray], bool]  # of some bands, and their stored values

_HELD_BYTES = 1 << 22
# GDAL derives these masks from values, which the interpretation judges for itself.
_DERIVED_MASKS = {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha}


class RasterContainer:
    """The stored values and mask bands of a dataset, through a pool of handles."""

    decodes_whole_blocks = True

    def __init__(self, name: str, **open_options: str) -> None:
        self._name = name
        self._open_options = open_options
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        self._is_tiff = False
        self._held: dict[tuple[int, ...], tuple[np.ndarray, list[np.ndarray]]] = {}
        self._failure: Exception | None = None
        self.shares_a_handle = False
        try:
            with self.dataset() as dataset:
                _check_layout(dataset)
                self._describe(dataset)
        except BaseException:
            self.close()
            raise
        # Strips are decoded whole, so threads share one handle and its cache.
        self.shares_a_handle = self.block[1] >= self.shape[1]

    def _describe(self, dataset: Any) -> None:
        self.shape = dataset.shape
        self.count = dataset.count
        self.block = dataset.block_shapes[0]
        self.metadata = raster_metadata(dataset)
        self._is_tiff = dataset.driver == "GTiff"
        self._types = dataset.dtypes
        self._mask_flags = [set(flags) for flags in dataset.mask_flag_enums]
        # GDAL has a complex integer, which NumPy lacks.
        size = np.dtype(dataset.dtypes[0].removeprefix("complex_")).itemsize
        self.row_bytes = dataset.width * dataset.count * size
        self.is_interleaved = dataset.interleaving == Interleaving.pixel  # a block has all bands
        together = dataset.count if self.is_interleaved else 1
        check_block(math.prod(self.block) * together * size)

    def close(self) -> None:
        self.shares_a_handle = False
        while not self._idle.empty():
            self._idle.get().close()

    def read(self, bands: Sequence[int], window: Window) -> tuple[np.ndarray, list[np.ndarray]]:
        if self.shape[0] * self.row_bytes > _HELD_BYTES:
            return self._decoded(bands, window)
        # A small raster is decoded once, for its sample, fitting, scoring and every contact.
        if tuple(bands) not in self._held:
            self._held[tuple(bands)] = self._decoded(bands, Window.whole(self.shape))
        values, masks = self._held[tuple(bands)]
        return values[:, *window.slices], [mask[..., *window.slices] for mask in masks]

    def _decoded(self, bands: Sequence[int], window: Window) -> tuple[np.ndarray, list[np.ndarray]]:
        kinds = {self._types[band - 1] for band in bands}
        if len(kinds) > 1 or any(kind.startswith("complex") for kind in kinds):
            raise InputError(
                f"bands must hold one type of real number, not {', '.join(sorted(kinds))}"
            )
        masked = [band for band in bands if not self._mask_flags[band - 1] & _DERIVED_MASKS]
        with self.dataset() as dataset:
            values = dataset.read(list(bands), window=window.ranges)
            if not masked:
                return values, []
            if MaskFlags.per_dataset in self._mask_flags[masked[0] - 1]:
                return values, [dataset.read_masks(masked[0], window=window.ranges) > 0]
            masks = np.ones(values.shape, bool)
            for band in masked:
                masks[bands.index(band)] = dataset.read_masks(band, window=window.ranges) > 0
            return values, [masks]

    def is_empty(self, window: Window) -> bool:
        return _is_empty(self._occupancies, window)

    @cached_property
    def _occupancies(self) -> list[Occupancy | None]:
        return self.occupancies(list(range(1, self.count + 1)), self._differs_from_nodata)

    def occupancies(self, bands: list[int], holds_data: HoldsData) -> list[Occupancy | None]:
        """Which blocks of these bands hold data: for all together, or for each by itself."""
        with self.dataset() as dataset:

            def of_blocks(group: list[int]) -> Occupancy | None:
                read = partial(dataset.read, group)
                return occupancy(
                    dataset, group[0], lambda x: holds_data(group, read(window=x.ranges))
                )

            groups = [bands] if self.is_interleaved else [[band] for band in bands]
            return [of_blocks(group) for group in groups]

    def _differs_from_nodata(self, bands: Sequence[int], values: np.ndarray) -> bool:
        nodata = np.asarray(self.metadata.nodata[0])[np.array(bands) - 1]
        return bool((np.isfinite(values) & ~equals(values, nodata)).any())

    @contextmanager
    def dataset(self) -> Iterator[Any]:
        """A handle that no other thread is using."""
        # GDAL's short cut for whole PNG files does not notice one that is cut short.
        is_ready = self._is_tiff and rasterio.env.hasenv()  # an Env takes as long as a small read
        with (
            explained(InputError, "cannot be read"),
            nullcontext() if is_ready else rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO"),
        ):
            try:
                dataset = self._idle.get(block=self.shares_a_handle)
            except queue.Empty:
                dataset = open_dataset(self._name, **self._open_options)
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


class RasterSource(ImageSource, FileSource):
    """A raster as a source of tiles.

    `good` and `wavelengths` have an entry for each band, from a header that GDAL does not read.
    """

    def __init__(
        self,
        name: str,
        reading: Reading = AS_IT_IS,
        good: Sequence[bool] | None = None,
        wavelengths: np.ndarray | None = None,
        place: Georeference | None = None,
        **open_options: str,
    ) -> None:
        self.name = name
        self._raster = raster = RasterContainer(name, **open_options)
        self._dataset = raster.dataset
        if good is not None:
            raster.metadata = replace(raster.metadata, good=good)
        if wavelengths is not None:
            raster.metadata = replace(raster.metadata, wavelengths=wavelengths)
        try:
            super().__init__(raster, reading)
            with raster.dataset() as dataset:
                self.georeference = place or Georeference.of(dataset)
                scaling = np.array([dataset.scales, dataset.offsets])[:, np.array(self.bands) - 1]
                self.encoding = repr([dataset.nodatavals, scaling.tolist()])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._raster.close()

    def cache_bytes(self, rows: int) -> int:
        # Many bands are read in whole blocks and full-width tiles, so nothing is worth keeping.
        is_kept = self._raster.shares_a_handle and self.scene.bands <= 3
        return rows * self._raster.row_bytes if is_kept else 0

    @property
    def files(self) -> list[str]:
        with self._dataset() as dataset:
            return _files(dataset)

    def is_empty(self, window: Window) -> bool:
        return _is_empty(self._occupancies, window)

    @cached_property
    def _occupancies(self) -> list[Occupancy | None]:
        if self._raster.is_interleaved:
            bands = [*self.bands, *self.interpretation.alpha]
        else:  # a cube's pixel is missing if one band is, but a colour only if all are
            bands = self.bands[:1] if self.scene.is_cube else self.bands
        return self._raster.occupancies(bands, self.interpretation.may_hold_data)


def _is_empty(occupancies: list[Occupancy | None], window: Window) -> bool:
    return all(found is not None and found.is_empty(window) for found in occupancies)


def _check_layout(dataset: Any) -> None:
    if not dataset.count:
        inside = ", ".join(dataset.subdatasets) or "none"
        raise InputError(f"has no bands of its own; give one of its subdatasets: {inside}")
    if dataset.driver == "GTiff" and len(pages := _full_pages(dataset)) > 1:
        raise InputError(f"has {len(pages)} pages; give each by name, such as {pages[0]}")
    check_scene(dataset.shape, dataset.count)


def _full_pages(dataset: Any) -> list[str]:
    """GDAL opens a TIFF at its first page. Others of that size are images, and not previews."""
    if dataset.name.upper().startswith("GTIFF_DIR:"):
        return []
    tags, size = dataset.tags(ns="SUBDATASETS"), f"({dataset.width}P x {dataset.height}L"
    return [tags[key.replace("DESC", "NAME")] for key in tags if size in tags[key]]


def _files(dataset: Any) -> list[str]:
    if dataset.driver == "Zarr" and not dataset.name.startswith("ZARR:"):
        return [dataset.name]  # GDAL lists a store's metadata, but not its chunks
    # A GIS writes statistics and overviews beside any raster that it shows.
    files = [name for name in dataset.files if not name.endswith((".aux.xml", ".ovr"))]
    for member in [name for name in files[1:] if name.lower().endswith(".vrt")]:
        with open_dataset(member) as inner:
            files += _files(inner)
    return files
