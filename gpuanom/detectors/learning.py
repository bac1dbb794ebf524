"""How each trainable method takes chips from a labelled object, and learns a basis from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..arrays import cut, to_host
from ..ops.subspace import principal_chips
from ..ops.targets import chip_window
from ..window import Window
from .ar_arch import shapes as ar_arch_shapes
from .ar_arch.method import ArArch
from .layer import Layer
from .protocol import Tile
from .sonar import shapes, waterfall
from .sonar.method import Sonar

CONTEXT = 20  # pixels that a tile must hold around an object's box, besides the halo

_HEADINGS = range(0, 360, 15)


@dataclass(frozen=True)
class Learner:
    chips: Callable[[Any, Tile, Window], Iterator[np.ndarray]]  # each (layers, rows, cols)
    basis: Callable[[np.ndarray, int], np.ndarray]  # of one layer's chips
    directions: int


def _highlight(detector: Sonar, tile: Tile, layer: Layer, box: Window) -> Window | None:
    """The brightest pixel of a box that the method searches, as a window of the layer."""
    from scipy.ndimage import gaussian_filter

    pixels, weight = (
        to_host(cut(detector.amplitude(tile), tile.local_core)),
        to_host(cut(layer.weight, layer.core)),
    )
    smooth = gaussian_filter(pixels * weight, 1) / np.maximum(gaussian_filter(weight, 1), 1e-6)
    box = box.clipped(tile.core).within(tile.core)
    inside = np.where(weight > 0, smooth, -np.inf)[box.slices]
    if inside.max() == -np.inf:
        return None
    row, col = divmod(int(inside.argmax()), box.cols)
    return Window(layer.core.top + box.top + row, layer.core.left + box.left + col, 1, 1)


def _sonar_chips(detector: Sonar, tile: Tile, box: Window) -> Iterator[np.ndarray]:
    middle = _middle(box)
    for side, part, residual in detector.residuals(tile):
        if not middle.clipped(part.core).size:
            continue
        if not (place := _highlight(detector, part, residual, box)):
            continue
        patch = to_host(cut(residual.values, place.grown((CONTEXT, CONTEXT))))
        headings = _HEADINGS if side is None else [180 if side == waterfall.PORT else 0]
        candidates = np.stack([_facing_right(patch, heading) for heading in headings])
        template = shapes.drawn_looks().sides[waterfall.STARBOARD].filters[0]
        # A mosaic does not say where the shadow falls, so take the heading that looks most like it.
        chip = candidates[np.tensordot(candidates, template).argmax()]
        both_ways = np.stack([chip, chip[::-1]])
        # Damping stripes, but not removing them, keeps objects that are long along the track.
        yield from (both_ways + shapes.without_stripes(both_ways, 0))[:, None]


def _facing_right(patch: np.ndarray, heading: float) -> np.ndarray:
    """The chip of a highlight in the middle of `patch`, turned to put its shadow on the right."""
    return np.asarray(shapes.sampled(patch[None], _turning(heading))[0])


@cache
def _turning(heading: float) -> shapes.SincWeights:
    rows, cols = shapes.chip_axes(-heading)
    towards = shapes.HIGHLIGHT_TO_CENTRE * np.exp(-1j * np.radians(heading))
    return shapes.sinc_weights(2 * CONTEXT + 1, rows + towards.imag, cols + towards.real)


def _ar_arch_chips(detector: ArArch, tile: Tile, box: Window) -> Iterator[np.ndarray]:
    if not detector.background.is_usable:
        return
    layers, middle = detector.whitened(tile), _middle(box).within(tile.core)
    row, col = layers[0].core.top + middle.top, layers[0].core.left + middle.left
    window = chip_window((ar_arch_shapes.CHIP,) * 2, row, col)
    chips = np.stack([to_host(cut(layer.values, window)) for layer in layers])
    if chips.any():
        yield chips
        if not detector.background.layers.merged:  # the paper's layers do not mirror
            yield from (chips[:, ::-1], chips[:, :, ::-1], chips[:, ::-1, ::-1])


def _middle(box: Window) -> Window:
    return Window(box.top + box.rows // 2, box.left + box.cols // 2, 1, 1)


LEARNERS = {
    "sonar": Learner(_sonar_chips, shapes.learn, directions=12),
    "ar-arch": Learner(_ar_arch_chips, principal_chips, ar_arch_shapes.DIRECTIONS),
}
