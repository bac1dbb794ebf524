"""What the `texture` method learns of a scene, from a bounded sample of its patches."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array, cut, device, empty, namespace, to_host
from ...core.tables import Tables
from ...core.window import Shape, Window
from ...ops.tv import mixed
from ..protocol import Detector, FitPass, Tile

CELL = 4  # pixels to a side of the grid that features lie on
BLOCK = 512

_PATCH = 64
_MOST_PATCHES = 64
_LEAST_BUSY = 0.25
_WILD = 100  # times the typical patch's power
_OFFSET = 0.05  # of a channel's mean; it keeps the logarithm from stretching empty channels
_LAG = 16 // CELL
_RIDGE = 1e-3
_LEAST_VARIANCE = 0.02  # smoothing leaves even ground almost flat, and its ripples are no anomaly

_Candidate = tuple[bool, int, Window]  # mostly blank, a fixed random rank, and the patch


@dataclass(frozen=True)
class ChoosePatches(FitPass[list[_Candidate]]):
    """A random sample of patches that hold texture, however little of the scene does."""

    shape: Shape
    then: Callable[[tuple[Window, ...]], Detector]

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        return Window.whole(self.shape).split((BLOCK, BLOCK))

    def summarise(self, tile: Tile) -> list[_Candidate]:
        xp, pixels, valid = namespace(tile.pixels), tile.pixels, tile.valid
        beside = cut(pixels, Window(1, 1, *pixels.shape))
        flags = xp.astype(xp.stack([valid, valid & (pixels != beside)]), xp.float32)
        flags = xp.reshape(cut(flags, Window(0, 0, BLOCK, BLOCK)), (2, -1, _PATCH, BLOCK))
        shares = xp.mean(
            xp.reshape(xp.mean(flags, axis=2), (2, BLOCK // _PATCH, -1, _PATCH)), axis=3
        )
        filled, busy = to_host(shares)
        candidates = []
        for patch in tile.core.split((_PATCH, _PATCH)):
            at = patch.top % BLOCK // _PATCH, patch.left % BLOCK // _PATCH
            if filled[at]:
                rank = zlib.crc32(f"{patch.top} {patch.left}".encode())
                candidates.append((bool(busy[at] < _LEAST_BUSY), rank, patch))
        return candidates

    def merge(self, earlier: list[_Candidate], later: list[_Candidate]) -> list[_Candidate]:
        return sorted(earlier + later)[:_MOST_PATCHES]

    def solve(self, summary: list[_Candidate] | None) -> Detector:
        return self.then(tuple(sorted(patch for *_, patch in summary or [])))


@dataclass(frozen=True)
class Gather(FitPass[list[Any]]):
    """One measurement of each of some windows."""

    cores: tuple[Window, ...]
    margin: Shape
    measure: Callable[[Tile], Any]
    then: Callable[[list[Any]], Detector]

    @property
    def halo(self) -> Shape:
        return self.margin

    def windows(self, tiles: Iterable[Window]) -> Iterable[Window]:
        return self.cores

    def summarise(self, tile: Tile) -> list[Any]:
        return [self.measure(tile)]

    def merge(self, earlier: list[Any], later: list[Any]) -> list[Any]:
        return earlier + later

    def solve(self, summary: list[Any] | None) -> Detector:
        return self.then(summary or [])


def typical_power(patches: list[np.ndarray]) -> np.ndarray:
    """The mean of patches' mean powers, without the flat ones or those that hold a wild value."""
    means = np.array(patches, np.float64)
    totals = means.sum(axis=1)
    usable = np.isfinite(totals) & (totals > 0)
    if not usable.any():
        return np.zeros(means.shape[1])
    typical: np.ndarray = means[usable & (totals <= _WILD * np.median(totals[usable]))].mean(axis=0)
    return typical


@dataclass(frozen=True)
class Reference:
    """Features are ``whitening @ (log(spectrum + offsets) - centre)``."""

    offsets: Tables
    centre: Tables
    whitening: Tables
    samples: Tables  # (n, 2 + channels): a cell's row and column, and its features

    def points(self, spectrum: Array, cells: Window) -> Array:
        """The row, column and features of each cell, as planes."""
        xp, points = namespace(spectrum), empty((2 + spectrum.shape[0], *cells.shape), spectrum)
        tables = self.offsets, self.centre, self.whitening
        offsets, centre, whitening = (each.table(spectrum, np.asarray) for each in tables)
        counting = partial(xp.arange, dtype=spectrum.dtype, device=device(spectrum))
        points[0, ...] = counting(cells.top, cells.bottom)[:, None]
        points[1, ...] = counting(cells.left, cells.right)
        logs = xp.log(spectrum + offsets[:, None, None]) - centre[:, None, None]
        points[2:, ...] = mixed(whitening, logs)
        return points

    @classmethod
    def of(cls, patches: list[tuple[Window, np.ndarray]], least: np.ndarray) -> Reference:
        """From windows of cells with their spectra, which are NaN where there is no data."""

        def rows(planes: Iterable[Array]) -> np.ndarray:
            table = np.hstack([x.reshape(len(x), -1) for x in planes], dtype=np.float64).T
            kept: np.ndarray = table[np.isfinite(table).all(axis=1)]
            return kept

        offsets = _OFFSET * (rows(spectrum for _, spectrum in patches).mean(axis=0) + least)
        logs = [np.log(spectrum + offsets[:, None, None]) for _, spectrum in patches]
        # Differences between near cells show how one texture varies, however many the scene has.
        downs = [x[:, _LAG:] - x[:, :-_LAG] for x in logs]
        changes = rows(downs + [x[:, :, _LAG:] - x[:, :, :-_LAG] for x in logs])
        variances, axes = np.linalg.eigh(changes.T @ changes / max(len(changes), 1))
        whitening = (axes / np.sqrt(variances + _RIDGE * variances.mean() + _LEAST_VARIANCE)).T
        centre = rows(logs).mean(axis=0)
        pairs = zip(patches, logs, strict=True)
        samples = rows(np.vstack([np.mgrid[at.slices], x])[:, ::2, ::2] for (at, _), x in pairs)
        samples[:, 2:] = (samples[:, 2:] - centre) @ whitening.T
        return cls(*map(Tables, (offsets, centre, whitening, samples)))
