"""Where the objects in an image really are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .limits import MOST_LABELLED_PIXELS
from .window import Shape, Window

_PIXELS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Truth:
    shape: Shape
    boxes: np.ndarray  # (objects, 4): top, left, bottom and right edges, in pixels from the corner
    pixels: np.ndarray  # the objects' pixels, as sorted flat indices

    @classmethod
    def from_boxes(cls, shape: Shape, edges: ArrayLike) -> Truth:
        """Boxes wholly outside the image are left out."""
        boxes = np.array(edges, np.float64).reshape(-1, 4)
        if not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
            raise InputError("a box must be (top, left, bottom, right), in that order")
        boxes = boxes[(boxes[:, :2] < shape).all(axis=1) & (boxes[:, 2:] > 0).all(axis=1)]
        windows = [covered(box, shape) for box in boxes]
        _check_count(sum(window.size for window in windows))
        pixels = (_flat(shape, window, np.ones(window.shape, bool)) for window in windows)
        return cls(shape, boxes, _merged(pixels))

    @classmethod
    def from_mask(cls, shape: Shape, read: Callable[[Window], np.ndarray]) -> Truth:
        """Each patch of touching pixels that are neither zero nor NaN is one object."""
        found, count = [], 0
        for window in strips(shape):
            found.append(_flat(shape, window, np.nan_to_num(read(window)) != 0))
            _check_count(count := count + len(found[-1]))
        pixels = _merged(found)
        return cls(shape, _bounding_boxes(shape, pixels), pixels)

    def mask(self, strip: Window) -> np.ndarray:
        """Which pixels of a full-width strip belong to an object."""
        first = strip.top * self.shape[1]
        start, stop = np.searchsorted(self.pixels, [first, first + strip.size])
        mask = np.zeros(strip.size, bool)
        mask[self.pixels[start:stop] - first] = True
        return mask.reshape(strip.shape)


def strips(shape: Shape) -> Iterator[Window]:
    cols = max(shape[1], 1)
    return Window.whole(shape).split((max(_PIXELS_AT_ONCE // cols, 1), cols))


def covered(box: np.ndarray, shape: Shape) -> Window:
    """The pixels whose centres lie in a box; for a tiny box, the one under it."""
    top, left, bottom, right = np.floor(np.clip(box, 0, shape * 2) + 0.5).astype(int).tolist()
    if bottom <= top:
        top = min(int(max(box[0] + box[2], 0) / 2), shape[0] - 1)
        bottom = top + 1
    if right <= left:
        left = min(int(max(box[1] + box[3], 0) / 2), shape[1] - 1)
        right = left + 1
    return Window(top, left, bottom - top, right - left)


def _check_count(pixels: int) -> None:
    if pixels > MOST_LABELLED_PIXELS:
        raise InputError(
            f"the labels cover more than {MOST_LABELLED_PIXELS:,} pixels; are they inverted?"
        )


def _flat(shape: Shape, window: Window, chosen: np.ndarray) -> np.ndarray:
    rows, cols = np.nonzero(chosen)
    return np.asarray((rows + window.top) * shape[1] + cols + window.left)


def _merged(pixels: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.int64), *pixels]))


def _bounding_boxes(shape: Shape, pixels: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(pixels):
        return np.empty((0, 4))
    rows, cols = np.divmod(pixels, shape[1])
    links = []
    for down, across in [(0, 1), (1, -1), (1, 0), (1, 1)]:
        beside = pixels + down * shape[1] + across
        place = np.searchsorted(pixels, beside).clip(max=len(pixels) - 1)
        touch = (pixels[place] == beside) & (cols[place] == cols + across)
        links.append([np.flatnonzero(touch), place[touch]])
    pairs = np.hstack(links)
    graph = coo_array((np.ones(pairs.shape[1], bool), pairs), shape=(len(pixels),) * 2)
    count, patch = connected_components(graph, directed=False)
    near, far = np.full((count, 2), np.inf), np.zeros((count, 2))
    np.minimum.at(near, patch, np.column_stack([rows, cols]))
    np.maximum.at(far, patch, np.column_stack([rows, cols]) + 1)
    return np.hstack([near, far])
