"""Whether three bands are one quantity drawn through a colour ramp, and how to get it back.

Three spectral bands can be as highly correlated as the channels of a ramp, and an anomaly in them
would be lost in luma. So lying near a curve is not enough. The colours must lie exactly on one,
or lie near one and show JPEG's blurred chroma, or lie near a map that is known by name.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, namespace
from ..errors import InputError
from . import colour_maps
from .colour_maps import LUMA, RAINBOWS, SEQUENTIAL, TWO_WAY, UNDONE
from .colour_samples import ChromaFit, ColourSample, distinct, evenly, probes_on_a_curve

_UNNAMED = "colour ramp"
_MIN_COLOURS = 6  # fewer lie on some curve, whatever they are
_MAX_PALETTE = 64
_MIN_SHARE_ON_CURVE = 0.7
_MIN_SHARE_OF_GREY_BLOCKS = 0.4
_MAX_COLOUR_PER_LUMA = 12  # from black to pure blue, colour changes 8.8 times as fast as luma
_MAX_JPEG_DETAIL = 0.5
# Distances in 8-bit levels.
_MAX_JPEG_RESIDUAL = 6.0
_MAX_MISFIT = 3.0
_MAX_RAINBOW_MISFIT = 60.0


@dataclass(frozen=True)
class Ramp:
    """The colour ramp that an image was drawn with."""

    name: str
    """``"grey"``, the name of a colour map, or ``"colour ramp"``."""
    follows_luma: bool = True
    """Whether luma puts the colours in order, and so serves as the brightness."""
    white: float = 255.0
    """The value of a channel at its fullest."""
    blue_first: bool = False
    """Whether the bands are in OpenCV's order."""

    def brightness(self, pixels: Array) -> Array:
        """The position along the ramp of each pixel of a (3, rows, cols) image, in float32."""
        xp = namespace(pixels)
        pixels = xp.astype(pixels, xp.float32, copy=False)
        if self.follows_luma:
            return sum(float(weight) * pixels[band, ...] for band, weight in enumerate(LUMA))
        if self.name not in UNDONE:
            ramp = "an unknown colour map" if self.name == _UNNAMED else f"the {self.name} map"
            raise InputError(
                f"the image is drawn with {ramp}, which brightness does not follow and whose low "
                "end cannot be told from its high end; export it in grey"
            )
        if self.blue_first:
            pixels = xp.flip(pixels, axis=0)
        return colour_maps.positions(pixels, self.name, self.white)


def find_ramp(patches: Sequence[np.ndarray]) -> Ramp | None:
    """The ramp that an image's colours lie on, or None if they lie on none.

    Each patch is (3, rows, cols) float32 red, green and blue, with NaN where it is invalid.
    """
    if not patches:
        return None
    sample = ColourSample.of(patches)
    if _is_grey(sample):
        return Ramp("grey")
    colours = distinct(sample.pixels)
    if len(colours) < _MIN_COLOURS:
        return None
    white = _white(sample.pixels)
    levels = np.clip(evenly(sample.pixels, 128), -white, 2 * white) * (255 / white)
    on_curve, share = probes_on_a_curve(sample.pixels, colours)
    if share >= _MIN_SHARE_ON_CURVE:
        return _exact_ramp(on_curve, levels, white)
    # A short palette turns too sharply from one colour to the next to pass for a curve.
    if len(colours) <= _MAX_PALETTE and _hue_varies(levels):
        named, misfit = _nearest_map(levels, white)
        if misfit <= _MAX_MISFIT:
            return named
    if len(sample.blocks) and _has_8_bits(levels):
        return _blurred_ramp(np.clip(sample.blocks, 0, white) * (255 / white), levels, white)
    return None


def _is_grey(sample: ColourSample) -> bool:
    """Whether the bands are equal, everywhere or in many whole blocks between overlays."""
    if (sample.pixels == sample.pixels[:, :1]).all():
        return True
    if not len(sample.blocks):
        return False
    first = sample.blocks[..., 0]
    equal = ((first == sample.blocks[..., 1]) & (first == sample.blocks[..., 2])).all(axis=1)
    # Similar bands that were rounded coarsely are equal by chance where they hardly vary.
    varied = (np.diff(np.sort(first, axis=1), axis=1) > 0).sum(axis=1) >= _MIN_COLOURS
    return bool((equal & varied).mean() >= _MIN_SHARE_OF_GREY_BLOCKS)


def _white(pixels: np.ndarray) -> float:
    """The value of a full channel, for floats from 0 to 1, 8 bits or 16 bits."""
    high = np.sort(evenly(pixels, 128).max(axis=1))
    typical = high[len(high) * 3 // 4]
    return 1.0 if typical <= 1 else 255.0 if typical <= 255 else 65535.0


def _has_8_bits(levels: np.ndarray) -> bool:
    """Whether the levels are whole numbers, as they are out of a JPEG."""
    return bool((np.abs(levels - np.round(levels)) < 0.01).mean() > 0.8)


def _exact_ramp(on_curve: np.ndarray, levels: np.ndarray, white: float) -> Ramp:
    """The ramp of an image whose colours are known to lie on a curve."""
    follows_luma = _luma_orders(on_curve)
    if follows_luma and _is_warm(levels):
        return Ramp(_UNNAMED)
    # Luma also orders the blue half of jet, where a seabed lies, but not the targets beyond it.
    named, misfit = _nearest_map(levels, white)
    return named if misfit <= _MAX_MISFIT else Ramp(_UNNAMED, follows_luma)


def _blurred_ramp(blocks: np.ndarray, levels: np.ndarray, white: float) -> Ramp | None:
    """The ramp, if any, of an image that JPEG or resampling may have moved off it."""
    fit = ChromaFit.of(blocks)
    near_curve = fit.residual <= _MAX_JPEG_RESIDUAL
    is_jpeg = near_curve and fit.detail <= _MAX_JPEG_DETAIL
    if is_jpeg and _is_warm(fit.colours):
        return Ramp(_UNNAMED)
    if _is_vivid(levels) and (is_jpeg or _hue_varies(levels)):
        named, misfit = _nearest_map(levels, white)
        if named.name in RAINBOWS and misfit <= _MAX_RAINBOW_MISFIT:
            return named
    if near_curve:
        named, misfit = _nearest_map(fit.colours, white)
        if misfit <= _MAX_MISFIT and (is_jpeg or _hue_varies(levels)):
            return named
    return Ramp(_UNNAMED) if is_jpeg else None


def _nearest_map(levels: np.ndarray, white: float) -> tuple[Ramp, float]:
    """The named map that is nearest to some colours, and its misfit."""
    found = []
    for blue_first in (False, True):
        colours = levels[:, ::-1] if blue_first else levels
        for name in (*SEQUENTIAL, *UNDONE, *TWO_WAY):
            misfit = colour_maps.misfit(colours, name)
            # Maps share stretches. The likelier reading wins unless it is plainly the worse fit.
            handicap = (1 + 0.3 * blue_first) * (1 + 0.1 * (name not in SEQUENTIAL))
            ramp = Ramp(name, name in SEQUENTIAL, white, blue_first)
            found.append(((misfit + 1) * handicap, ramp, misfit))
    _, ramp, misfit = min(found, key=lambda entry: entry[0])
    return ramp, misfit


def _luma_orders(colours: np.ndarray) -> bool:
    """Whether colours of about the same luma are about the same colour."""
    colours = colours[np.argsort(colours @ LUMA)]
    steps = colours[3:] - colours[:-3]
    jumps = np.linalg.norm(steps, axis=1) > _MAX_COLOUR_PER_LUMA * (steps @ LUMA)
    large = np.linalg.norm(steps, axis=1) > 0.1 * np.linalg.norm(np.ptp(colours, axis=0))
    return bool((jumps & large).sum() <= 0.1 * len(steps))


def _is_warm(levels: np.ndarray) -> bool:
    """Whether the colours are greys, browns, reds and yellows, as in the usual sonar palettes."""
    return bool((np.diff(levels, axis=1) <= 4).all(axis=1).mean() >= 0.85)


def _is_vivid(levels: np.ndarray) -> bool:
    """Whether most colours are far from grey."""
    return bool(np.median(np.ptp(levels, axis=1)) >= 100)


def _hue_varies(levels: np.ndarray) -> bool:
    """Whether the colours are more than shades of one, as bands with different gains are."""
    centred = levels - levels.mean(axis=1, keepdims=True)
    strength = np.linalg.norm(centred, axis=1)
    coloured = strength > 20
    if coloured.mean() < 0.5:
        return False
    hues = centred[coloured] / strength[coloured, None]
    return bool(np.linalg.norm(hues.mean(axis=0)) < 0.99)
