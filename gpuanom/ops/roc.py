"""The exact ROC curve, from negatives that stream past: memory follows the positives alone."""

from __future__ import annotations

import numpy as np


class Roc:
    def __init__(self, positives: np.ndarray) -> None:
        self._levels, self._positives = np.unique(positives, return_counts=True)
        # Negatives under the lowest level, equal to it, between it and the next, and so on.
        self._negatives = np.zeros(2 * len(self._levels) + 1, np.int64)

    def add_negatives(self, scores: np.ndarray) -> None:
        ordered = np.sort(scores, axis=None)
        edges = [np.searchsorted(ordered, self._levels, side) for side in ("left", "right")]
        self._negatives += np.diff(np.column_stack(edges).ravel(), prepend=0, append=len(ordered))

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates at the corners, from (0, 0). A tie is a slanted step."""
        positives = np.zeros_like(self._negatives)
        positives[1::2] = self._positives
        false, true = (np.cumsum([0, *counts[::-1]]) for counts in (self._negatives, positives))
        with np.errstate(invalid="ignore"):
            return false / false[-1], true / true[-1]
