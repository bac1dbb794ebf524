"""Which axis of a stored array is the bands, which the rows and which the columns."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import InputError

BAND, ROW, COL = 0, 1, 2

Axes = tuple[int, ...]  # the meaning of each stored axis; an image of one band has no BAND

_BAND_NAMES = ("band", "bands", "channel", "channels", "wavelength", "wavelengths")


def find_axes(
    shape: Sequence[int],
    band_axis: int | None,
    names: Sequence[str] = (),
    usual_band_axis: int | None = None,
) -> Axes:
    """The axes of an array. They are never guessed from its shape.

    The user's `band_axis` decides; or else the `names` of the dimensions; or else the
    `usual_band_axis` of the format. Of the other two axes, the first is the rows.
    """
    if len(shape) == 2:
        return ROW, COL
    if len(shape) != 3:
        raise InputError(f"must hold an array of 2 or 3 axes, not of shape {tuple(shape)}")
    known = (band_axis, named_band_axis(names), usual_band_axis)
    axis = next((axis for axis in known if axis is not None), None)
    if axis is None or axis not in range(-3, 3):
        raise InputError(
            f"holds an array of shape {tuple(shape)}; say which axis is the bands with "
            "--band-axis 0, 1 or 2"
        )
    axes = [ROW, COL]
    axes.insert(axis % 3, BAND)
    return tuple(axes)


def named_band_axis(names: Sequence[str]) -> int | None:
    """The one dimension of three that has a usual name for bands, if there is one."""
    named = [axis for axis, name in enumerate(names) if name.lower() in _BAND_NAMES]
    return named[0] if len(names) == 3 and len(named) == 1 else None
