"""Where tiles come from."""

from __future__ import annotations

from typing import Any, Protocol

import array_api_compat
import numpy as np

from ..arrays import Array, namespace
from ..backend import is_foreign
from ..detectors.protocol import Scene
from ..errors import InputError, OptionError
from ..labelled import Unlabelled, aligned, band_axis_of, is_labelled, one_plane, storage
from ..limits import check_scene
from ..window import Shape, Window
from .bands import live_bands, some_bands


class Source(Protocol):
    @property
    def scene(self) -> Scene: ...

    def read(self, window: Window) -> tuple[Array, list[Array]]:
        """Pixels ``(bands, rows, cols)`` of any real type, and masks that are True where valid.

        Several threads may call this at once. The arrays are never written to.
        """


def as_array(value: Any, name: str) -> Array:
    """`value` as an array of real numbers. Arrays that can be sliced are not loaded or copied."""
    if is_labelled(value):
        array: Array = Unlabelled(value)
    elif array_api_compat.is_torch_array(value):
        array = value.detach()
    elif hasattr(value, "shape") and hasattr(value, "dtype"):
        array = value
    else:
        try:
            array = np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} must be one array, not this {type(value).__name__}"
            ) from error
    if any(length != length for length in array.shape):
        raise InputError(f"{name} has a length that is unknown; call its compute_chunk_sizes()")
    if _is_of_ml_dtypes(array.dtype):
        real = True
    elif is_foreign(stored := storage(value)):
        real = namespace(stored).isdtype(array.dtype, ("bool", "integral", "real floating"))
    else:
        real = np.dtype(array.dtype).kind in "biuf"
    if not real:
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def loaded(piece: Any) -> Array:
    """A slice of any array, as an array in memory. It stays on its device, and keeps its mask."""
    if array_api_compat.is_dask_array(piece):
        piece = piece.compute()
    if array_api_compat.is_torch_array(piece) and piece.is_floating_point() and piece.itemsize < 4:
        return piece.float()  # NumPy and CuPy have no bfloat16
    piece = piece if is_foreign(piece) or np.ma.isMaskedArray(piece) else np.asarray(piece)
    return piece.astype("float32") if _is_of_ml_dtypes(piece.dtype) else piece


def _is_of_ml_dtypes(dtype: Any) -> bool:
    """Whether this is bfloat16, a float8 or another of the small real types that JAX brings."""
    is_theirs = isinstance(dtype, np.dtype) and dtype.type.__module__.startswith("ml_dtypes")
    return is_theirs and np.can_cast(dtype, np.float32)


class ArraySource:
    """An array in memory, on a device, or behind any object that slices like one."""

    def __init__(self, image: Any, mask: Any = None, band_axis: int | str | None = None) -> None:
        self._image, band_axis = as_array(image, "image"), band_axis_of(image, band_axis)
        shape = [int(length) for length in self._image.shape]
        if len(shape) not in (2, 3) or 0 in shape:
            raise InputError(
                f"image must have 2 or 3 axes and some pixels, not shape {tuple(shape)}"
            )
        if (len(shape) == 3) != (band_axis in range(-3, 3)):
            need = "band_axis 0, 1 or 2" if len(shape) == 3 else "no band_axis"
            raise OptionError(f"an image of shape {tuple(shape)} needs {need}")
        self._band_axis = None if band_axis is None or len(shape) == 2 else band_axis % 3
        bands = 1 if self._band_axis is None else shape.pop(self._band_axis)
        size = shape[0], shape[1]
        check_scene(size, bands)
        self._bands = list(range(bands)) if bands == 3 else live_bands(self._present, size, bands)
        self.scene = Scene(size, len(self._bands), bands == 3, self._block())
        mask = aligned(mask, "mask", one_plane(image, band_axis))
        self._mask = None if mask is None else as_array(mask, "mask")
        if self._mask is not None and tuple(self._mask.shape) != self.scene.shape:
            raise InputError(
                f"mask has shape {tuple(self._mask.shape)}, but the image has {self.scene.shape}"
            )

    def read(self, window: Window) -> tuple[Array, list[Array]]:
        pixels, masks = self._all_bands(window), []
        if isinstance(pixels, np.ma.MaskedArray):
            masks.append(~some_bands(np.ma.getmaskarray(pixels), self._bands).any(axis=0))
            pixels = pixels.data
        if self._mask is not None:
            mask = loaded(self._mask[window.slices])
            mask = mask.filled(0) if isinstance(mask, np.ma.MaskedArray) else mask
            masks.append(_is_set(mask))
        return some_bands(pixels, self._bands), masks

    def _all_bands(self, window: Window) -> Array:
        index = list(window.slices)
        if self._band_axis is None:
            return loaded(self._image[tuple(index)])[None, ...]
        index.insert(self._band_axis, slice(None))
        pixels = loaded(self._image[tuple(index)])
        others = (axis for axis in range(3) if axis != self._band_axis)
        return namespace(pixels).permute_dims(pixels, (self._band_axis, *others))

    def _present(self, window: Window) -> Array:
        pixels = self._all_bands(window)
        if isinstance(pixels, np.ma.MaskedArray):
            return np.isfinite(pixels.data) & ~np.ma.getmaskarray(pixels)
        return namespace(pixels).isfinite(pixels)

    def _block(self) -> Shape:
        """The chunks of a Zarr, HDF5, Dask or xarray array; or else one line as it lies."""
        axes = [axis for axis in range(len(self._image.shape)) if axis != self._band_axis]
        if chunks := getattr(self._image, "chunks", None):
            down, across = (int(np.max(chunks[axis])) for axis in axes)
            return down, across
        is_fortran = isinstance(self._image, np.ndarray) and np.isfortran(self._image)
        rows, cols = (int(self._image.shape[axis]) for axis in axes)
        return (rows, 1) if is_fortran else (1, cols)


def _is_set(mask: Array) -> Array:
    xp = namespace(mask)
    if xp.isdtype(mask.dtype, "real floating"):
        return xp.abs(mask) > 0  # and so not where it is NaN
    return xp.astype(mask, xp.bool, copy=False)
