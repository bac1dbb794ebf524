"""Writing named arrays as HDF5, classic NetCDF and Zarr, each with the format's own library."""

import shutil
import warnings
from functools import partial

import h5py
import numpy as np
import xarray
from scipy.io import netcdf_file


def write_hdf5(path, dataset):
    """With dimension scales, as NetCDF-4 has them."""
    with h5py.File(path := path.with_suffix(".h5"), "w") as file:
        file.attrs.update(dataset.attrs)
        for name, variable in dataset.variables.items():
            options = {"compression": "gzip", "chunks": True} if variable.ndim > 1 else {}
            file.create_dataset(name, data=variable.values, **options).attrs.update(variable.attrs)
        for name in dataset.data_vars:
            for dim, label in zip(file[name].dims, dataset[name].dims, strict=True):
                if label in file:
                    file[label].make_scale(label)
                    dim.attach_scale(file[label])
                else:
                    dim.label = label
    return path


def write_classic(path, dataset, unlimited=None, version=2):
    with netcdf_file(path := path.with_suffix(".nc"), "w", version=version) as file:
        for name in sorted(dataset.sizes, key=lambda name: name != unlimited):
            file.createDimension(name, None if name == unlimited else dataset.sizes[name])
        for name, value in dataset.attrs.items():
            setattr(file, name, value)
        for name, variable in dataset.variables.items():
            values = variable.values.astype("i4") if variable.dtype == "i8" else variable.values
            stored = file.createVariable(name, values.dtype, variable.dims)
            stored[slice(None) if variable.ndim else ...] = values
            for key, value in variable.attrs.items():
                setattr(stored, key, np.float64(value) if type(value) is float else value)
    return path


def write_zarr(path, dataset, version, zipped=False):
    path = path.with_suffix(".zarr")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dataset.to_zarr(path, zarr_format=version, consolidated=False, mode="w")
    return path.with_name(shutil.make_archive(path, "zip", path).split("/")[-1]) if zipped else path


WRITERS = {
    "hdf5": write_hdf5,
    "classic": write_classic,
    "zarr2": partial(write_zarr, version=2),
    "zarr3": partial(write_zarr, version=3),
    "zarr3 zip": partial(write_zarr, version=3, zipped=True),
}


def named(values, dims=("y", "x", "band"), coords=None, **attributes):
    return xarray.DataArray(values, coords, dims, attrs=attributes).to_dataset(name="cube")
