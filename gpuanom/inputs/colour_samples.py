"""A small sample of a three-band image, and the measurements that tell a ramp from spectra."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .colour_maps import LUMA

_SIDE = 8  # of a block, as in JPEG
_MAX_BLOCKS = 64
_MIN_BLOCKS = 8
_CANDIDATE_BLOCKS = 2048
_PROBES = 64
_MAX_NEIGHBOURS = 12
_MAX_DETOUR = 1.15
_LUMA_KNOTS = np.linspace(0, 255, 12, dtype=np.float32)


@dataclass(frozen=True)
class ColourSample:
    """Pixels from all over an image, but for its flat areas, such as a collar."""

    pixels: np.ndarray
    """(count, 3), all finite."""
    blocks: np.ndarray
    """(count, 64, 3): the 8x8 blocks of `pixels` that have no gap. There may be none."""

    @classmethod
    def of(cls, patches: Sequence[np.ndarray]) -> ColourSample:
        each = max(_CANDIDATE_BLOCKS // len(patches), 1)
        most = -(-4 * _MAX_BLOCKS // len(patches)) if len(patches) > 1 else _MAX_BLOCKS
        blocks = np.concatenate([_textured_blocks(patch, each, most) for patch in patches])
        blocks = evenly(blocks, _MAX_BLOCKS)
        finite = np.isfinite(blocks).all(axis=2)
        if len(blocks) >= _MIN_BLOCKS:
            whole = blocks[finite.all(axis=1)]
            return cls(blocks[finite], whole if len(whole) >= _MIN_BLOCKS else whole[:0])
        # The image is tiny, or nearly all of it is flat or missing.
        pixels = np.concatenate([_distinct_from_the_next(patch) for patch in patches])
        return cls(evenly(pixels, _MAX_BLOCKS * _SIDE**2), blocks[:0])


def evenly(items: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the items, spread evenly but in step with no period in them."""
    if len(items) <= most:
        return items
    jitter = np.arange(most) * (5**0.5 - 1) / 2 % 1
    return np.asarray(items[((np.arange(most) + jitter) * len(items) / most).astype(np.intp)])


def _textured_blocks(patch: np.ndarray, candidates: int, most: int) -> np.ndarray:
    """(count, 64, 3): blocks on JPEG's grid whose opposite corners are valid and differ."""
    down = patch.shape[1] // _SIDE
    across = patch.shape[2] // _SIDE
    grid = patch[:, : down * _SIDE, : across * _SIDE].reshape(3, down, _SIDE, across, _SIDE)
    rows, cols = np.divmod(evenly(np.arange(down * across), candidates), max(across, 1))
    first = grid[:, rows, 0, cols, 0]
    last = grid[:, rows, -1, cols, -1]
    valid = (np.isfinite(first) & np.isfinite(last)).all(axis=0)
    chosen = evenly(np.flatnonzero(valid & (first != last).any(axis=0)), most)
    blocks = grid[:, rows[chosen], :, cols[chosen], :]
    return blocks.reshape(-1, 3, _SIDE**2).transpose(0, 2, 1)


def _distinct_from_the_next(patch: np.ndarray) -> np.ndarray:
    """(count, 3): the valid pixels, with one for each run of equal ones."""
    pixels = patch.reshape(3, -1)
    kept = np.isfinite(pixels).all(axis=0)
    kept[:-1] &= (pixels[:, :-1] != pixels[:, 1:]).any(axis=0)
    return np.asarray(pixels[:, kept].T)


def distinct(pixels: np.ndarray) -> np.ndarray:
    """The different colours among some pixels."""
    # Sorting by one mixture of the channels is far quicker than sorting rows.
    _, first = np.unique(pixels @ np.sqrt([2.0, 3.0, 5.0]), return_index=True)
    return np.asarray(pixels[first])


def probes_on_a_curve(pixels: np.ndarray, colours: np.ndarray) -> tuple[np.ndarray, float]:
    """Those of a few pixels whose nearest `colours` line up in single file, and their share.

    Along a short stretch of a ramp, each channel only rises or only falls, however it was scaled
    or rounded. So a walk through the colours there, in city-block distance, makes no detour.
    Spectral bands have noise of their own, which makes the walk zigzag even if it is one count.
    """
    probes = evenly(pixels, _PROBES).astype(np.float64)
    colours = colours.astype(np.float64)
    count = int(np.clip(len(colours) // 4, 4, _MAX_NEIGHBOURS))
    centred = colours - probes[0]
    distances = (probes - probes[0]) @ (-2 * centred.T)
    distances += (centred**2).sum(axis=1)
    near = colours[np.argpartition(distances, count - 1, axis=1)[:, :count]]
    each = np.arange(len(probes))[:, None]
    start = near[each, np.abs(near - probes[:, None]).sum(axis=2).argmax(axis=1)[:, None]]
    from_start = np.abs(near - start).sum(axis=2)
    walk = np.abs(np.diff(near[each, from_start.argsort(axis=1)], axis=1)).sum(axis=(1, 2))
    in_file = walk <= _MAX_DETOUR * from_start.max(axis=1)
    return probes[in_file], float(in_file.mean())


@dataclass(frozen=True)
class ChromaFit:
    """Chroma as a function of luma, fitted to the means of blocks, which JPEG preserves."""

    residual: float
    """The median distance of a block from the fit, in 8-bit levels."""
    detail: float
    """The finest detail in the chroma, as a share of what the fit expects from the luma."""
    colours: np.ndarray
    """(count, 3): what the fit gives at the luma of some of the pixels."""

    @classmethod
    def of(cls, blocks: np.ndarray) -> ChromaFit:
        """Fit (count, 64, 3) blocks of 8-bit levels with a piecewise linear function."""
        luma = blocks @ LUMA
        chroma = blocks - luma[..., None]
        hats = np.maximum(1 - np.abs(luma[..., None] - _LUMA_KNOTS) / _LUMA_KNOTS[1], 0)
        mean = np.full(_SIDE**2, _SIDE**-2, np.float32)
        design = mean @ hats
        observed = mean @ chroma
        # A slight penalty on bends settles the knots that few pixels are near.
        bends = np.diff(np.eye(len(_LUMA_KNOTS)), 2, axis=0)
        penalty = 1e-4 * bends.T @ bends
        weights = np.ones(len(blocks))
        for _ in range(4):  # reweighted, so that blocks under text or lines count for little
            weighted = design.T * weights
            knots = np.linalg.lstsq(weighted @ design + penalty, weighted @ observed)[0]
            residuals = np.linalg.norm(observed - design @ knots, axis=1)
            residual = float(np.median(residuals))
            weights = 1 / (1 + (residuals / (residual + 0.5)) ** 2)
        expected = hats @ knots.astype(np.float32)
        detail = np.median(_checkerboard(chroma) / np.maximum(_checkerboard(expected), 1e-3))
        colours = evenly((expected + luma[..., None]).reshape(-1, 3), _PROBES)
        return cls(residual, float(detail), colours)


def _checkerboard(blocks: np.ndarray) -> np.ndarray:
    """The strength in each block of the highest spatial frequency, plus that of rounding."""
    squares = blocks.reshape(-1, _SIDE // 2, 2, _SIDE // 2, 2, 3)
    vertical = squares[:, :, 0] - squares[:, :, 1]
    return np.asarray(np.abs(vertical[..., 0, :] - vertical[..., 1, :]).sum(axis=(1, 2, 3)) + 4)
