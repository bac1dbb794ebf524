"""Fill with no nodata tag in a picture: flat areas of any brightness, too large to be objects.

Sizes are in pixels of a detector's own grid, so they follow the size of the target.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from ...backend import Backend
from ...core.arrays import Array, cut, namespace, to_host
from ...core.window import Shape, Window
from ...ops.windows import box_sums
from .fill import has_noise

_SQUARE = 21  # too large to be a shadow
_LARGE_SQUARE = 41  # too large to be a smooth patch of texture
_STRIP = (3, 65)  # a thin border, or lost lines
_FRINGE = 24  # how far from a square the notches of a ragged edge are followed
_STRIP_FRINGE = 5
_BLEND = 3  # resampling and JPEG mix fill into the pixels around it
_ROUNDING = 4e-6  # the relative difference that resampling leaves between equal pixels
_WHITE = 255
_NEARLY_WHITE = 232  # the least that JPEG's ringing usually leaves of white
_MAX_GREY_BESIDE_WHITE = 200  # the typical value of the rest, if near white is to be fill
_MIN_NOISY_SQUARE = 25

# A pixel's verdict depends on none farther away. Without `keeps_smooth` it is 72 pixels.
REACH = _STRIP[1] - 1 + _FRINGE + _BLEND

_SQUARE_BOX = _SQUARE, _SQUARE


@dataclass(frozen=True)
class FlatFill:
    """Which flat areas of a picture are fill."""

    has_none: bool = False  # the whole image has been seen, and has no flat area
    only_black: bool = False  # in a drawing with no noise, the others are its background
    noisy_white: bool = False  # a white border has been through JPEG
    keeps_black: bool = False  # zeros are left to a detector that has its own rule for them
    keeps_smooth: bool = False  # a small flat area is an object, unless it has a value of fill
    blended: bool = False  # the plane was resampled, which mixes fill into its neighbours

    @classmethod
    def of(cls, brightness: np.ndarray, is_whole: bool) -> FlatFill:
        """Judge by a sample ``(patches, rows, cols)``, which is NaN where it is not valid."""
        sheet = brightness.reshape(-1, brightness.shape[-1])
        if _has_noisy_white(sheet):
            return cls(noisy_white=True)
        if not is_whole:  # only the whole image can show that something is nowhere in it
            return cls()
        if not _suspects(sheet):
            return cls(has_none=True)
        # A band across the middle nearly always shows noise, and is far quicker to look at.
        middle = brightness[:, max(brightness.shape[1] // 2 - _MIN_NOISY_SQUARE, 0) :]
        looks = middle[:, : 2 * _MIN_NOISY_SQUARE], brightness
        return cls(only_black=not any(has_noise(look, _MIN_NOISY_SQUARE) for look in looks))

    def find(self, plane: Array, valid: Array, backend: Backend) -> Array | None:
        """The mask of the fill in a plane, or None if it has none."""
        if self.has_none and not self.blended:
            return None
        slack = _ROUNDING if self.blended else 0.0
        # Most tiles have no flat area of any kind, which shows without making a mask.
        if not (backend.on_gpu or self.noisy_white or _suspects(plane, None, slack)):
            return None
        usable = valid
        if self.only_black:
            if self.keeps_black:
                return None
            usable = valid & (plane == 0)
        elif self.keeps_black:
            usable = valid & (plane != 0)
        if self.noisy_white:
            plane = _with_clean_white(plane)
        suspects = _suspects(plane, usable, slack)
        if not suspects:
            return None
        whole = Window.whole(plane.shape)
        part = Window.around(list(suspects.values())).grown((REACH, REACH)).clipped(whole)
        fill = self._grown(cut(plane, part), cut(usable, part), set(suspects), slack, backend)
        return None if fill is None else cut(fill, whole.within(part), False) & valid

    def _grown(
        self, plane: Array, usable: Array, boxes: set[Shape], slack: float, backend: Backend
    ) -> Array | None:
        """The flat boxes of these shapes, with the equal pixels that join them."""
        xp = backend.xp
        whole = Window.whole(plane.shape)
        joins = _joins(plane, usable, (1, 0), slack), _joins(plane, usable, (0, 1), slack)
        # The top left corners of flat boxes of two by two.
        is_level = joins[0] & joins[1] & cut(joins[1], whole._replace(top=1), False)
        nothing = xp.zeros_like(usable)

        def covered(box: Shape, where: Array = usable) -> Array:
            """The pixels of every flat box of this shape."""
            level = xp.astype(where & is_level, xp.float32)
            inner = box[0] - 1, box[1] - 1
            centres = cut(box_sums(backend, level, inner), whole) == inner[0] * inner[1]
            return nothing if backend.can_skip(centres) else where & _near(centres, box, backend)

        strips = seeds = nothing
        for strip in boxes - {_SQUARE_BOX}:
            strips = strips | covered(strip)
        if self.keeps_smooth:  # a border too narrow for a large square is followed from its strips
            seeds = strips | covered((_LARGE_SQUARE, _LARGE_SQUARE))
            seeds |= covered(_SQUARE_BOX, usable & _is_usual_fill(plane))
        elif _SQUARE_BOX in boxes:
            seeds = covered(_SQUARE_BOX)
        if backend.can_skip(seeds | strips):
            return None
        fill = seeds if seeds is nothing else _spread(seeds, joins, _FRINGE - _STRIP_FRINGE)
        fill = _spread(fill | strips, joins, _STRIP_FRINGE)
        if self.blended or self.noisy_white:
            fill = _near(fill, (2 * _BLEND + 1, 2 * _BLEND + 1), backend)
        return fill


def _is_usual_fill(plane: Array) -> Array:
    """Where a value is black, negative, or the white of a common type."""
    xp = namespace(plane)
    is_white = (xp.abs(plane - 1) < _ROUNDING) | (xp.abs(plane - _WHITE) < 0.5) | (plane > 32766)
    return (plane <= 0) | is_white


def _are_equal(first: Array, second: Array, slack: float) -> Array:
    if not slack:
        return first == second
    xp = namespace(first)
    return xp.abs(first - second) <= slack * xp.abs(first)


def _joins(plane: Array, usable: Array, step: Shape, slack: float) -> Array:
    """Where a pixel and its neighbour at this step, down or across, are usable and equal."""
    here = Window(0, 0, plane.shape[0] - step[0], plane.shape[1] - step[1])
    there = Window(*step, *here.shape)
    joins = namespace(usable).zeros_like(usable)
    are_usable = cut(usable, here) & cut(usable, there)
    joins[here.slices] = are_usable & _are_equal(cut(plane, here), cut(plane, there), slack)
    return joins


def _near(mask: Array, box: Shape, backend: Backend) -> Array:
    return box_sums(backend, backend.xp.astype(mask, backend.xp.float32), box) > 0


def _spread(fill: Array, joins: tuple[Array, Array], steps: int) -> Array:
    """`fill`, and the pixels that equal neighbours join to it, within so many pixels."""
    xp = namespace(fill)
    shape = fill.shape
    # In one dimension a step is an offset, which is several times faster. No pixel joins one
    # beyond the edge, so nothing wraps around.
    line = xp.reshape(fill, (-1,), copy=True)
    offsets = shape[1], 1
    pairs = [(x, xp.reshape(join, (-1,))[:-x]) for x, join in zip(offsets, joins, strict=True)]
    for _ in range(steps):
        for offset, join in pairs:
            line[:-offset] |= join & line[offset:]
            line[offset:] |= join & line[:-offset]
    return xp.reshape(line, shape)


def _suspects(plane: Array, usable: Array | None = None, slack: float = 0.0) -> dict[Shape, Window]:
    """For each shape of flat box that may be there, a window that every such box reaches into.

    This is a quick test on sparse lattices, which every flat square or strip passes.
    """
    xp = namespace(plane)
    along = (_STRIP[1] - 1) // 8
    across = _STRIP[0] - 1
    square = (_SQUARE - 1) // 3
    lattices = {
        _STRIP: ((across, along), [(0, step) for step in range(1, 8)]),
        (_STRIP[1], _STRIP[0]): ((along, across), [(step, 0) for step in range(1, 8)]),
        _SQUARE_BOX: ((square, square), [divmod(step, 3) for step in range(1, 9)]),
    }
    profiles = {}
    for box, (spacing, steps) in lattices.items():
        picks = tuple(slice(None, None, step) for step in spacing)
        if usable is None:
            lattice = xp.asarray(plane[picks], copy=True)  # which is far quicker to compare
        else:
            lattice = xp.where(usable[picks], plane[picks], np.nan)
        for match in _equal_at_all(lattice, steps, slack):
            profiles[box] = xp.any(match, axis=1), xp.any(match, axis=0)
    if not profiles:
        return {}

    found = {}
    flags = to_host(xp.concat([line for pair in profiles.values() for line in pair]))  # one wait
    for box, (rows, cols) in profiles.items():
        in_row, in_col, flags = np.split(flags, np.cumsum([rows.shape[0], cols.shape[0]]))
        if in_row.any():
            spacing = lattices[box][0]
            top, bottom = (np.flatnonzero(in_row)[[0, -1]] * spacing[0]).tolist()
            left, right = (np.flatnonzero(in_col)[[0, -1]] * spacing[1]).tolist()
            found[box] = Window(top, left, bottom + 1 - top, right + 1 - left)
    return found


def _equal_at_all(lattice: Array, steps: list[Shape], slack: float) -> Iterator[Array]:
    """Where a point equals those at all of these steps from it; nothing, if they do not fit."""
    rows = lattice.shape[0] - steps[-1][0]
    cols = lattice.shape[1] - steps[-1][1]
    if rows <= 0 or cols <= 0:
        return
    first = lattice[:rows, :cols]
    others = (cut(lattice, Window(*step, rows, cols)) for step in steps)
    matches = (_are_equal(first, other, slack) for other in others)
    for so_far in accumulate(matches, operator.and_):
        if isinstance(so_far, np.ndarray) and not so_far.any():  # asking a device would stall it
            return
    yield so_far


def _with_clean_white(plane: Array) -> Array:
    is_white = (plane >= _NEARLY_WHITE) & (plane < _WHITE + 0.5)
    return namespace(plane).where(is_white, float(_WHITE), plane)


def _has_noisy_white(sheet: np.ndarray) -> bool:
    """Whether an 8-bit picture has a white area that is flat but for a little noise."""
    if not _NEARLY_WHITE <= np.fmax.reduce(sheet, axis=None) < _WHITE + 0.5:
        return False
    white = sheet >= _NEARLY_WHITE
    if not _suspects(np.ones_like(sheet), white):
        return False
    darker = sheet[(sheet > 0) & ~white]  # a black border tells nothing
    if not len(darker) or np.median(darker) > _MAX_GREY_BESIDE_WHITE:
        return False  # the picture itself is pale, so what is nearly white is data
    from scipy.ndimage import binary_erosion

    inside = sheet[binary_erosion(white, np.ones((3, 3), bool))]
    is_mostly_white = len(inside) > 0 and np.median(inside) > _WHITE - 4
    return bool(is_mostly_white and np.count_nonzero(inside < _WHITE - 0.5) > _STRIP[1])
