"""Brightening deep shadow, where a target's contrast is too small beside that of lit ground."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, clip, cut, namespace, only
from ...core.tables import Tables
from ...core.window import Window
from ..protocol import Tile
from .features import Projection, Statistics

_SIDE = 7  # a darker or brighter spot that is narrower than this is an object, not lighting
REACH = 4 * (_SIDE // 2)

_BRIGHT_QUANTILE = 0.9  # of the brightness; glint lies above it, and shadows below
_DARK = 0.2  # of the brightness of lit ground; below it the gain is full
_DIM = 0.27  # and above this there is none
_MAX_GAIN = 12.0
_BRIGHT_RATIO = 2.0  # of a lit object's brightness to that of the dark ground around it


class Relit(NamedTuple):
    features: Array
    is_bright: Array  # lit objects on dark ground, such as boats, which stand out best as they are


@dataclass(frozen=True)
class Lighting:
    """Features are linear in the spectrum, so they tell its brightness and can be relit alone."""

    tables: Tables  # of the brightness that each feature adds, and the features of black
    mean_brightness: float  # like every brightness here, as a share of lit ground's

    @classmethod
    def of(
        cls, projection: Projection, statistics: Statistics, sample: np.ndarray
    ) -> Lighting | None:
        """Return None if zero is not black in this scene, as where the bands are centred."""
        gains = np.zeros(len(statistics.mean))
        gains[statistics.kept] = statistics.gains
        mean = statistics.mean * gains
        spread = np.diag(statistics.covariance) @ statistics.gains**2
        if mean @ mean < spread / 4:
            return None
        # Brightness is the length along the mean spectrum. The components' axes are orthogonal.
        axes = projection.weights[:, statistics.kept] / statistics.gains
        slopes = axes @ mean[statistics.kept] / np.sum(axes**2, axis=1) / (mean @ mean)
        brightness = np.sort(sample @ (mean * gains)) / (mean @ mean)
        bright = brightness[int(_BRIGHT_QUANTILE * len(brightness))]
        if bright <= 0:
            return None
        unshaded = brightness[brightness > _DIM * bright]
        lit = float(unshaded[len(unshaded) // 2])
        black = -projection.weights @ projection.origin
        return cls(Tables(slopes / lit, black), 1 / lit)

    def relit(self, tile: Tile) -> Relit | None:
        """Return the tile as if its wide dark areas were lit, or None if it has none."""
        features = tile.pixels
        xp = namespace(features)
        slopes, black = (self.tables.table(features, _source, index) for index in (0, 1))
        brightness = slopes @ xp.reshape(features, (features.shape[0], -1))
        brightness = xp.reshape(brightness, tile.valid.shape) + self.mean_brightness
        if tile.backend.can_skip(tile.valid & (brightness < _DIM)):
            return None
        light = _light(brightness, tile.valid)
        if tile.backend.can_skip(tile.valid & (light < _DIM)):
            return None
        # Fading the gain in keeps a gentle slope of brightness from turning into an edge.
        depth = clip((_DIM - light) / (_DIM - _DARK), 0.0, 1.0)
        full_gain = 1 / clip(light, 1 / _MAX_GAIN, _DIM)
        excess = only(depth * (full_gain - 1), tile.valid)
        is_bright = (excess > 0) & (brightness > _DIM) & (brightness > _BRIGHT_RATIO * light)
        return Relit(features + excess * (features - black[:, None, None]), is_bright)


def _light(brightness: Array, valid: Array) -> Array:
    """Return the morphological closing and then opening: spots go, and edges stay sharp."""
    xp = namespace(brightness)
    steps = [(xp.maximum, -math.inf), (xp.minimum, math.inf)]
    for choose, neutral in steps + steps[::-1]:
        brightness = _filtered(xp.where(valid, brightness, neutral), choose, neutral)
    return brightness


def _filtered(plane: Array, choose: Callable[[Array, Array], Array], neutral: float) -> Array:
    """Return the greatest or the least value in the square around each pixel."""
    rows, cols = plane.shape
    padded = cut(plane, Window.whole(plane.shape).grown((_SIDE // 2, _SIDE // 2)), neutral)
    strips = reduce(choose, (padded[step : step + rows, :] for step in range(_SIDE)))
    return reduce(choose, (strips[:, step : step + cols] for step in range(_SIDE)))


def _source(slopes: np.ndarray, black: np.ndarray, index: int) -> np.ndarray:
    return (slopes, black)[index]
