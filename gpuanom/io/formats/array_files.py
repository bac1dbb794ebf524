"""MATLAB and NumPy files, which hold bare arrays."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...inputs.axes import BAND, COL, ROW, find_axes
from ...inputs.reading import Reading
from ..cube import Cube, unreadable
from .mapped import MappedArray

_NUMERIC = {"double", "single", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
_MOST_IN_VERSION_5 = 1 << 32  # the format counts a variable's bytes in 32 bits


class _Variable(NamedTuple):
    shape: tuple[int, ...]
    kind: str  # MATLAB's class


def open_npy(path: Path, reading: Reading) -> Cube:
    npy = np.lib.format
    with unreadable(OSError, ValueError, EOFError), path.open("rb") as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        offset = file.tell()
    if dtype.kind not in "biuf":
        raise InputError(f"must hold real numbers, not {dtype}")
    axes = find_axes(shape, reading.band_axis)
    if len(shape) == 2:
        shape, axes = (shape[0], 1, shape[1]), (ROW, BAND, COL)
    order = slice(None, None, -1 if is_fortran else 1)
    return Cube(MappedArray(path, shape[order], dtype, offset), axes[order])


def open_matlab(path: Path, reading: Reading) -> Cube:
    from scipy.io import matlab

    # SciPy has no one error for a damaged file.
    damage = OSError, ValueError, TypeError, IndexError, EOFError, zlib.error, matlab.MatReadError
    with unreadable(*damage):
        if matlab.matfile_version(str(path))[0] == 2:
            return _open_hdf5(path, reading)
        variables = {
            name: _Variable(shape, kind) for name, shape, kind in matlab.whosmat(str(path))
        }
        name = _chosen(variables, reading.variable)
        if math.prod(shape := variables[name].shape) > _MOST_IN_VERSION_5:
            raise InputError(f"claims an array of shape {shape}, more than its format can hold")
        return _reversed(matlab.loadmat(str(path), variable_names=[name])[name].T, reading)


def _open_hdf5(path: Path, reading: Reading) -> Cube:
    """Version 7.3, which can be read a window at a time."""
    import h5py

    file = h5py.File(path, "r", locking=False)
    try:
        variables = {
            name: _Variable(
                item.shape[::-1], np.bytes_(item.attrs.get("MATLAB_class", "")).decode()
            )
            for name in file
            # A link may lead to another file, which the user did not name.
            if isinstance(file.get(name, getlink=True), h5py.HardLink)
            and isinstance(item := file[name], h5py.Dataset)
            and not (item.external or item.is_virtual)
        }
        array = file[_chosen(variables, reading.variable)]
        return replace(_reversed(array, reading), chunks=array.chunks, close=file.close)
    except BaseException:
        file.close()
        raise


def _reversed(array: Any, reading: Reading) -> Cube:
    """From a MATLAB array seen in C order. MATLAB's images have their bands last."""
    shape = array.shape[::-1]
    axes = find_axes(shape, reading.band_axis, usual_band_axis=-1)
    return Cube(array, axes[::-1])


def _chosen(variables: Mapping[str, _Variable], asked: str | None) -> str:
    """The variable asked for; or else the only cube; or else, with no cube, the only image."""
    arrays = {
        name: shape
        for name, (shape, kind) in variables.items()
        if len(shape) in (2, 3) and kind in (*_NUMERIC, "logical")
    }
    listed = ", ".join(f"{name} ({'x'.join(map(str, shape))})" for name, shape in arrays.items())
    if asked is not None:
        if asked not in arrays:
            raise InputError(f"has no array named {asked!r}; its arrays are: {listed or 'none'}")
        return asked
    images = [name for name, shape in arrays.items() if sum(side > 1 for side in shape) > 1]
    numeric = [name for name in images if variables[name].kind in _NUMERIC]
    likely = [name for name in numeric if len(arrays[name]) == 3] or numeric or images
    if not likely:
        raise InputError(f"holds no image or cube; its arrays are: {listed or 'none'}")
    if len(likely) > 1:
        raise InputError(f"holds several arrays; choose one with --variable: {listed}")
    return likely[0]
