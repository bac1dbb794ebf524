"""Pairing two labelled arrays by the names of their dimensions, as xarray itself does."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from ..core.xarrays import aligned, is_labelled
from ..errors import InputError


def spread_over(other: Any, name: str, image: Any) -> Any:
    """`other` on the grid of `image`, if it is labelled with some or all of its dimensions."""
    if is_labelled(other) and is_labelled(image) and set(other.dims) < set(image.dims):
        other = other.expand_dims({dim: image.sizes[dim] for dim in _absent(image.dims, other)})
    return aligned(other, name, image)


def paired_samples(test: Any, reference: Any) -> tuple[Any, Any]:
    """Two labelled batches of samples, with their axes in one order and the samples last.

    The samples lie along the last dimension of `test`, and along the one of that name in
    `reference`, or else its last. Other arrays come back as they are.
    """
    if not (is_labelled(test) and is_labelled(reference) and test.ndim and reference.ndim):
        return test, reference
    along = test.dims[-1]
    if along not in reference.dims:
        own = _absent(reference.dims, test)
        if not own:
            raise InputError(
                f"test has its samples along {along!r}, but reference has only {reference.dims}"
            )
        along = own[-1]
    batch = [*test.dims[:-1], *(dim for dim in _absent(reference.dims, test) if dim != along)]
    for dim in set(batch) & set(test.indexes) & set(reference.indexes):
        if not test.indexes[dim].equals(reference.indexes[dim]):
            raise InputError(f"test and reference have different {dim} coordinates")
    return _in_order(test, [*batch, test.dims[-1]]), _in_order(reference, [*batch, along])


def _in_order(array: Any, dims: Sequence[Hashable]) -> Any:
    return array.expand_dims(_absent(dims, array)).transpose(*dims)


def _absent(dims: Sequence[Hashable], array: Any) -> list[Hashable]:
    return [dim for dim in dims if dim not in array.dims]
