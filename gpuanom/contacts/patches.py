"""Small samples of an input with any number of bands: a lattice over it, and patches of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..detectors.protocol import Scene
from ..inputs.source import Source, shown_bands
from ..tiling.grid import BLOCK
from ..window import Shape, Window

Places = list[list[int]]  # the row and column of each

GROUP = 16  # places that are worked on together

_OVERVIEW = 1280
_VALUES_AT_ONCE = 1 << 19
_LONGEST_PATCH = 384


@dataclass(frozen=True)
class Lattice:
    """Every `step`-th pixel of a scene, down and across."""

    step: int
    planes: int

    @classmethod
    def over(cls, scene: Scene) -> Lattice:
        return cls(-(-max(scene.shape) // _OVERVIEW), len(shown_bands(scene.bands)))

    def points(self, window: Window) -> Window:
        """The points that lie in `window`, counted in points."""
        top, left, bottom, right = (
            -(-edge // self.step) for edge in (window.top, window.left, window.bottom, window.right)
        )
        return Window(top, left, bottom - top, right - left)

    def picks(self, part: Window, window: Window) -> tuple[slice, slice]:
        """What takes the points in `part` out of the pixels of `window`."""
        local = part.within(window)
        return (
            slice(local.top + -part.top % self.step, local.bottom, self.step),
            slice(local.left + -part.left % self.step, local.right, self.step),
        )

    def blank(self, window: Window) -> np.ndarray:
        return np.full((self.planes, *self.points(window).shape), np.nan, np.float32)


def shown(pixels: np.ndarray, masks: list[np.ndarray], picks: tuple[slice, slice]) -> np.ndarray:
    """One or three planes of what a source has read, with NaN where it is not valid."""
    with np.errstate(over="ignore"):
        planes = pixels[:, *picks][shown_bands(len(pixels))].astype(np.float32, copy=False)
    for mask in masks:
        np.copyto(planes, np.nan, where=~mask[picks])
    return planes


def shown_in(source: Source, window: Window, step: int = 1) -> np.ndarray:
    """`shown` for every `step`-th pixel of any window, with NaN beyond the raster."""
    inside = window.clipped(Window.whole(source.scene.shape))
    rows = max(_VALUES_AT_ONCE // (inside.cols * source.scene.bands), 1)
    if inside == window and rows >= window.rows:
        return shown(*source.read(window), (slice(None, None, step),) * 2)
    lattice = Lattice(step, len(shown_bands(source.scene.bands)))
    planes = lattice.blank(window.within(window))
    for strip in inside.split((rows, inside.cols)):
        part = strip.within(window)
        seen = shown(*source.read(strip), lattice.picks(part, part))
        planes[:, *lattice.points(part).slices] = seen
    return planes


def affordable_step(shape: Shape) -> int:
    """The step for `shown_in` that keeps the surroundings of a large target small in memory."""
    return -(-max(shape) // _LONGEST_PATCH)


def by_block(contacts: np.ndarray) -> tuple[np.ndarray, list[Places]]:
    """An order that decodes each block once, and the places in that order, in groups."""
    order = np.lexsort((contacts["col"], contacts["row"] // BLOCK))
    places = np.column_stack([contacts["row"], contacts["col"]])[order].tolist()
    return order, [places[start : start + GROUP] for start in range(0, len(places), GROUP)]


def patches(source: Source, places: Places, shape: Shape, step: int = 1) -> Iterator[np.ndarray]:
    """What is shown around each place, in stacks of ``(some, planes, rows, cols)``."""
    windows = [Window(row - shape[0] // 2, col - shape[1] // 2, *shape) for row, col in places]
    if step > 1 or max(shape) > BLOCK // 2:
        yield from (shown_in(source, window, step)[None] for window in windows)
        return
    found = []
    for _, in_block in groupby(windows, _block_of_middle):  # one read for each block
        around = Window.around(near := list(in_block))
        planes = shown_in(source, around)
        found += [planes[:, *window.within(around).slices] for window in near]
    yield np.array(found)


def _block_of_middle(window: Window) -> Shape:
    return (window.top + window.rows // 2) // BLOCK, (window.left + window.cols // 2) // BLOCK
