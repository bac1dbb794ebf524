"""Matching contacts to labelled objects."""

from __future__ import annotations

import numpy as np


def matched(peaks: np.ndarray, boxes: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """The score of each object's best contact, and of every contact that is on no object.

    `peaks` has at least the columns ``row``, ``col`` and ``score``. A contact is on an object if it
    lies within `margin` pixels of the object's box.
    """
    contacts = peaks.take(np.argsort(peaks["row"], kind="stable"))
    rows, cols, scores = contacts["row"] + 0.5, contacts["col"] + 0.5, contacts["score"]
    best, is_hit = [], np.zeros(len(contacts), bool)
    boxes = boxes + margin * np.array([-1, -1, 1, 1])
    bands = map(slice, np.searchsorted(rows, boxes[:, 0]), rows.searchsorted(boxes[:, 2], "right"))
    for band, (left, right) in zip(bands, boxes[:, 1::2].tolist(), strict=True):
        inside = (cols[band] >= left) & (cols[band] <= right)
        is_hit[band] |= inside
        best.append(scores[band][inside].max(initial=-np.inf))
    return np.array(best), scores[~is_hit]
