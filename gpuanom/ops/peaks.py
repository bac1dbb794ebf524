"""Local maxima of a score map, on the host."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..window import Shape, Window

PEAK = np.dtype([("row", np.int64), ("col", np.int64), ("score", np.float64)])

_VALUES_AT_ONCE = 1 << 21


def reach(separation: Shape) -> Shape:
    """How far beyond a core the scores must be known."""
    radius = _peak_radius(separation)
    return separation[0] + radius[0], separation[1] + radius[1]


def find_peaks(scores: np.ndarray, core: Window, separation: Shape, threshold: float) -> np.ndarray:
    """The peaks in `core` that reach `threshold`, and have no stronger peak within `separation`.

    The far end of a shadow makes a peak of its own. A wide maximum filter would remove that too,
    but would let the flank of a strong object hide a weak one well beyond `separation`.
    """
    around = core.grown(separation).clipped(Window.whole(scores.shape))
    peaks = ranked(_local_maxima(scores, around, _peak_radius(separation), threshold), None)
    places = np.column_stack([peaks["row"], peaks["col"]])
    keep = np.all((places >= core[:2]) & (places < (core.bottom, core.right)), axis=1)
    by_row = np.argsort(peaks["row"], kind="stable")
    rows, cols = places[by_row].T.astype(np.float64)
    down, across = separation
    for step in range(1, len(peaks)):
        apart = (rows[step:] - rows[:-step]) * across, (cols[step:] - cols[:-step]) * down
        if apart[0].min() > down * across:
            break
        near = apart[0] ** 2 + apart[1] ** 2 <= (down * across) ** 2
        keep[np.maximum(by_row[step:], by_row[:-step])[near]] = False
    return np.compress(keep, peaks)


def _peak_radius(separation: Shape) -> Shape:
    return max(separation[0] // 3, 1), max(separation[1] // 3, 1)


def _local_maxima(scores: np.ndarray, core: Window, radius: Shape, threshold: float) -> np.ndarray:
    """The pixels of `core` that reach `threshold` and are the greatest within `radius`.

    Of equal neighbours the first in reading order wins, so tiles agree across their seams. NaN is
    never a peak and hides none, and neither is the inside of a flat area.
    """
    # Two peaks cannot share a cell this small, so only each cell's best pixel needs a closer look.
    cell = radius[0] + 1, radius[1] + 1
    cells = -(-core.rows // cell[0]), -(-core.cols // cell[1])
    covered = Window(core.top, core.left, cells[0] * cell[0], cells[1] * cell[1]).grown(radius)
    inside = covered.clipped(Window.whole(scores.shape))
    padded = np.full(covered.shape, -np.inf, np.result_type(scores.dtype, np.float32))
    np.fmax(scores[inside.slices], -np.inf, out=padded[inside.within(covered).slices])

    by_cell = padded[Window(*radius, cells[0] * cell[0], cells[1] * cell[1]).slices]
    by_cell = by_cell.reshape(cells[0], cell[0], cells[1], cell[1])
    best = by_cell.max(axis=1).max(axis=2).astype(np.float64)
    down, across = np.nonzero((best >= threshold) & (best > -np.inf))
    place = by_cell[down, :, across, :].reshape(len(down), cell[0] * cell[1]).argmax(axis=1)
    rows, cols = down * cell[0] + place // cell[1], across * cell[1] + place % cell[1]

    keep = (rows < core.rows) & (cols < core.cols)
    around = sliding_window_view(padded, (2 * radius[0] + 1, 2 * radius[1] + 1))
    size = around.shape[2] * around.shape[3]
    for start in range(0, len(rows), batch := max(_VALUES_AT_ONCE // size, 1)):
        part = slice(start, start + batch)
        values = around[rows[part], cols[part]].reshape(-1, size)
        known, centre = values > -np.inf, values[:, size // 2, None]
        flat = (known == (values == centre)).all(axis=1) & (known.sum(axis=1) > 1)
        keep[part] &= (values.argmax(axis=1) == size // 2) & ~flat

    peaks = np.empty(np.count_nonzero(keep), PEAK)
    peaks["row"], peaks["col"] = rows[keep] + core.top, cols[keep] + core.left
    peaks["score"] = best[down[keep], across[keep]]
    return peaks


def ranked(peaks: np.ndarray, top: int | None) -> np.ndarray:
    """The strongest first, and equal ones in reading order."""
    return peaks[np.lexsort((peaks["col"], peaks["row"], -peaks["score"]))[:top]]
