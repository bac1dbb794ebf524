"""Local maxima of a score map. The scores stay on their device, and only peaks leave it."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, beside, cut, namespace, to_host
from ..window import Shape, Window

Places = tuple[np.ndarray, np.ndarray]

PEAK = np.dtype([("row", np.int64), ("col", np.int64), ("score", np.float64)])

_VALUES_AT_ONCE = 1 << 20
_PIXELS_IN_CACHE = 1 << 18
_FILTERED_FOR_A_LOOKUP = 2  # pixels that can be filtered in the time it takes to look one up
_FILTERED_FOR_A_CANDIDATE = 32  # and to compare one with its neighbours
_FEW = 100
_MAXIMA_AT_ONCE = 1 << 12  # so that their pairs stay in the cache


def reach(separation: Shape) -> Shape:
    """How far beyond a core the scores must be known."""
    radius = peak_radius(separation)
    return separation[0] + radius[0], separation[1] + radius[1]


def values_at(scores: Array, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    return to_host(scores[beside(scores, rows), beside(scores, cols)])


def find_peaks(scores: Array, core: Window, separation: Shape, threshold: float) -> np.ndarray:
    """The peaks in `core` that reach `threshold`, and have no stronger peak within `separation`.

    The far end of a shadow makes a peak of its own. A wide maximum filter would remove that too,
    but would let the flank of a strong object hide a weak one well beyond `separation`.
    """
    around = core.grown(separation).clipped(Window.whole(scores.shape))
    radius = peak_radius(separation)
    rows, cols = _local_maxima(scores, around, radius, threshold)
    values = values_at(scores, rows, cols).astype(np.float64)
    keep = values >= threshold
    keep &= (rows >= core.top) & (rows < core.bottom) & (cols >= core.left) & (cols < core.right)
    keep &= without_weaker(rows, cols, values, separation)
    peaks = np.empty(np.count_nonzero(keep), PEAK)
    peaks["row"], peaks["col"], peaks["score"] = rows[keep], cols[keep], values[keep]
    return peaks


def peak_radius(separation: Shape) -> Shape:
    """How far around it a pixel must lead to be a local maximum."""
    return max(separation[0] // 3, 1), max(separation[1] // 3, 1)


def _local_maxima(scores: Array, core: Window, radius: Shape, threshold: float) -> Places:
    """In reading order, the pixels of `core` that reach `threshold` and lead within `radius`.

    Of equal neighbours the first in reading order wins, so tiles agree across their seams. NaN is
    never a peak and hides none, and neither is the inside of a flat area.
    """
    xp, box = namespace(scores), (2 * radius[0] + 1) * (2 * radius[1] + 1)
    with np.errstate(over="ignore"):  # rounding the threshold lets no peak slip
        high = scores[core.slices] >= threshold
    if xp is np and np.count_nonzero(high) * _FILTERED_FOR_A_CANDIDATE < core.size:
        rows, cols = _places(high, core)
        if len(rows) > _FEW:
            rows, cols = _over_neighbours(scores, rows, cols)
        if len(rows) * box * _FILTERED_FOR_A_LOOKUP < core.size:
            keep = _are_peaks(scores, rows, cols, radius)
            return rows[keep], cols[keep]

    height = max(_PIXELS_IN_CACHE // core.cols, 8 * radius[0]) if xp is np else core.rows
    found = []
    for strip in core.split((height, core.cols)):
        leads, before = _leads(scores, strip, radius)
        rows, cols = _places(leads & high[strip.within(core).slices], strip)
        # Only a pixel with nothing known before it can still be part of a flat area.
        keep = values_at(before, rows - strip.top, cols - strip.left) > -np.inf
        keep[~keep] = _are_peaks(scores, rows[~keep], cols[~keep], radius)
        found.append((rows[keep], cols[keep]))
    rows, cols = map(np.concatenate, zip(*found, strict=True))
    return rows, cols


def _places(chosen: Array, window: Window) -> Places:
    xp = namespace(chosen)
    flat = to_host(xp.nonzero(xp.reshape(chosen, (-1,)))[0])
    rows = flat // window.cols  # several times quicker than `divmod`
    return rows + window.top, flat - rows * window.cols + window.left


def _over_neighbours(scores: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> Places:
    """The places that none of the four pixels next to them outscores."""
    last_row, last_col = scores.shape[0] - 1, scores.shape[1] - 1
    before = np.fmax(scores[np.maximum(rows - 1, 0), cols], scores[rows, np.maximum(cols - 1, 0)])
    after = np.fmax(
        scores[np.minimum(rows + 1, last_row), cols], scores[rows, np.minimum(cols + 1, last_col)]
    )
    keep = ~(np.fmax(before, after) > scores[rows, cols])
    return rows[keep], cols[keep]


def _are_peaks(scores: Array, rows: np.ndarray, cols: np.ndarray, radius: Shape) -> np.ndarray:
    """Judged one by one, from the box around each."""
    verdicts = np.empty(len(rows), bool)
    batch = max(_VALUES_AT_ONCE // (4 * radius[0] * radius[1]), 1)
    for part in (slice(start, start + batch) for start in range(0, len(rows), batch)):
        values = _boxes(scores, rows[part], cols[part], radius)
        middle = values.shape[1] // 2
        centre = values[:, middle, None]
        leads = np.fmax(values, -np.inf, out=values).argmax(axis=1) == middle
        is_lower = ((values < centre) & (values > -np.inf)).any(axis=1)
        verdicts[part] = leads & (is_lower | (values[:, middle + 1 :] < centre).all(axis=1))
    return verdicts


def _boxes(scores: Array, rows: np.ndarray, cols: np.ndarray, radius: Shape) -> np.ndarray:
    """The box around each place, as one row, with NaN outside `scores`."""
    tops, lefts, box = rows - radius[0], cols - radius[1], (2 * radius[0] + 1, 2 * radius[1] + 1)
    spare = scores.shape[0] - box[0], scores.shape[1] - box[1]
    inside = (tops >= 0) & (tops <= spare[0]) & (lefts >= 0) & (lefts <= spare[1])
    if isinstance(scores, np.ndarray) and inside.any():
        nearest = np.where(inside, tops, 0), np.where(inside, lefts, 0)
        values = sliding_window_view(scores, box)[nearest]
    else:
        values, inside = np.empty((len(rows), *box)), np.zeros(len(rows), bool)
    if not inside.all():
        down = tops[~inside, None, None] + np.arange(box[0])[:, None]
        across = lefts[~inside, None, None] + np.arange(box[1])
        nearest = down.clip(0, scores.shape[0] - 1), across.clip(0, scores.shape[1] - 1)
        known = (nearest[0] == down) & (nearest[1] == across)
        values[~inside] = np.where(known, values_at(scores, *nearest), np.nan)
    return np.reshape(values, (len(rows), -1))


def _leads(scores: Array, core: Window, radius: Shape) -> tuple[Array, Array]:
    """Where a pixel is over all before it and under none after it; and the greatest before it."""
    xp, (down, across) = namespace(scores), radius
    # As one long line, which is quicker. The ends of rows run together in columns that are dropped.
    padded = _filled(scores, core.grown((down + 1, across)))
    width = padded.shape[1]
    line, size = xp.reshape(padded, (-1,))[width:], (core.rows + 2 * down) * width
    runs = _running_maxima(line, across, 1)
    left, centre, right = runs[:size], line[across:][:size], runs[across + 1 :][:size]
    rows = xp.maximum(xp.maximum(left, right), centre)
    boxes, level = _running_maxima(rows, down, width), slice(down * width, -down * width)
    above, below, centre = boxes[: core.rows * width], boxes[(down + 1) * width :], centre[level]
    before = xp.maximum(above, left[level])
    leads = (centre > before) & (centre >= rows[level]) & (centre >= below)
    leads, before = (xp.reshape(x, (core.rows, width))[:, : core.cols] for x in (leads, before))
    return leads, before


def _filled(scores: Array, window: Window) -> Array:
    """A window of the scores, with minus infinity where they are unknown."""
    xp = namespace(scores)
    if xp is not np:
        values = cut(scores, window, -np.inf)
        return xp.where(xp.isnan(values), -np.inf, values)
    inside = window.clipped(Window.whole(scores.shape))
    values = np.full(window.shape, -np.inf, scores.dtype)
    known = values[inside.within(window).slices]
    np.fmax(scores[inside.slices], known, out=known)  # with a scalar, this is not vectorised
    return values


def _running_maxima(line: Array, length: int, stride: int) -> Array:
    """The greatest of every `length` values that are `stride` apart, by doubling."""
    xp, covered = namespace(line), 1
    while step := min(covered, length - covered):
        line, covered = xp.maximum(line[: -step * stride], line[step * stride :]), covered + step
    return line


def without_weaker(
    rows: np.ndarray, cols: np.ndarray, values: np.ndarray, separation: Shape
) -> np.ndarray:
    """Which local maxima, given in any order, have no stronger one within `separation`.

    Of two equal ones, the first in reading order counts as the stronger.
    """
    rows = rows.astype(np.int64, copy=False)
    cols = cols.astype(np.int64, copy=False)
    # Sorted by band and then by column, the neighbours of each lie in two short runs: after it in
    # its own band, and around its column in the next band.
    band_height, across = separation
    width = int(cols.max(initial=0)) + across + 1
    keys = rows // band_height * width + cols
    order = np.argsort(keys)
    keys, rows, cols, values = (x[order] for x in (keys, rows, cols, values))
    reading_order = rows * width + cols

    keep = np.ones(len(keys), bool)
    for start in range(0, len(keys), _MAXIMA_AT_ONCE):
        own_keys = keys[start : start + _MAXIMA_AT_ONCE]
        own = np.arange(start, start + len(own_keys))
        firsts = np.concatenate([own + 1, keys.searchsorted(own_keys + width - across)])
        last_keys = np.concatenate([own_keys + across, own_keys + width + across])
        lengths = keys.searchsorted(last_keys, side="right") - firsts
        one = np.repeat(np.tile(own, 2), lengths)
        other = np.arange(len(one)) + np.repeat(firsts - (lengths.cumsum() - lengths), lengths)
        near = _is_within(rows[one] - rows[other], cols[one] - cols[other], separation)
        one = one[near]
        other = other[near]
        wins = values[one] > values[other]
        wins |= (values[one] == values[other]) & (reading_order[one] < reading_order[other])
        keep[order[np.where(wins, other, one)]] = False
    return keep


def _is_within(rows_apart: np.ndarray, cols_apart: np.ndarray, separation: Shape) -> np.ndarray:
    down, across = map(float, separation)
    return np.asarray((rows_apart * across) ** 2 + (cols_apart * down) ** 2 <= (down * across) ** 2)


def ranked(peaks: np.ndarray, top: int | None) -> np.ndarray:
    """The strongest first, and equal ones in reading order."""
    weakness = -peaks["score"]
    order = np.argsort(weakness)
    # Sorting by three keys is slow, so it is kept for the ties.
    equal = np.flatnonzero(weakness[order[1:]] == weakness[order[:-1]])
    tied = np.zeros(len(order), bool)
    tied[equal] = tied[equal + 1] = True
    among = order[tied]
    order[tied] = among[np.lexsort((peaks["col"][among], peaks["row"][among], weakness[among]))]
    return peaks.take(order[:top])
