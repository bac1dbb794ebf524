"""Finding the ranked peaks of a score map that is read a window at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain

import numpy as np

from ..backend import Backend, select
from ..core.arrays import Array
from ..core.window import Shape, Window
from ..ops.peaks import PEAK, find_peaks, ranked, reach
from ..tiling.attempts import ANY_CUT, on_device
from ..tiling.executor import Workers

Reader = Callable[[Window], Array]  # of float32 or float64 scores

_THIS_THREAD = Workers(None, 1)


def peaks_of(
    scores: Array,
    window: Window,
    core: Window,
    separation: Shape,
    least: float,
    top: int | None = None,
) -> np.ndarray:
    """`find_peaks` in the `scores` of a window, counting places in the whole map."""
    peaks = find_peaks(scores, core.within(window), separation, least, top)
    peaks["row"] += window.top
    peaks["col"] += window.left
    return peaks


def search(
    read: Reader,
    whole: Window,
    cores: Iterable[Window],
    separation: Shape,
    threshold: float | None,
    top: int | None,
    workers: Workers = _THIS_THREAD,
    narrow: Callable[[Window, float], Iterable[Window]] = lambda core, least: [core],
    backend: Backend | None = None,
) -> np.recarray:
    """The ranked contacts in `cores`, reading the finished scores one window at a time.

    ``narrow(core, least)`` gives the parts of a core in which a score may reach `least`. If `read`
    gives arrays on a GPU, `backend` is the one that works on it.
    """
    least = -math.inf if threshold is None else threshold

    def peaks_in(core: Window) -> np.ndarray:
        window = core.grown(reach(separation)).clipped(whole)
        return peaks_of(read(window), window, core, separation, least, top)

    task = partial(on_device, backend or select("numpy"), peaks_in, ANY_CUT)
    results = workers.map(task, (part for core in cores for part in narrow(core, least)))
    found = [np.empty(0, PEAK)]
    unranked = 0
    for peaks in chain.from_iterable(results):
        found.append(peaks)
        unranked += len(peaks)
        if top is not None and unranked > top // 4:
            found, unranked = [ranked(np.concatenate(found), top)], 0
            if top and len(found[0]) == top:
                least = float(found[0]["score"][-1])
    return ranked(np.concatenate(found), top).view(np.recarray)
