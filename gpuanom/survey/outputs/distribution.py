"""The distribution of scores, counted in one pass with no knowledge of their range."""

from __future__ import annotations

import numpy as np

_BINS = 1 << 16
_BARS = 60


def no_scores() -> np.ndarray:
    """An empty histogram, whose bins are the leading 16 bits of a score and so under 1% wide."""
    return np.zeros(_BINS, np.int64)


def edge_under(edges: list[float], counts: list[int], pixels: int) -> float:
    """The highest edge of the `bars` that has about so many scores over it."""
    bars_over = int(np.searchsorted(np.cumsum(counts[::-1]), pixels)) + 1
    return edges[-1 - bars_over] if bars_over < len(counts) else -np.inf


def bars(fine: np.ndarray) -> dict[str, list[float]]:
    """Edges and counts, even in asinh: linear among ordinary scores, logarithmic in the tail."""
    used = np.flatnonzero(fine).astype(np.uint32)
    bounds = np.stack([used << 16, used << 16 | 0xFFFF]).view(np.float32)
    finite = np.isfinite(bounds).all(axis=0)
    if not finite.any():
        return {"edges": [], "counts": []}
    low, high = np.sort(bounds[:, finite].astype(np.float64), axis=0)
    order = np.argsort(low)
    low, high, amounts = low[order], high[order], fine[used[finite]][order]
    after = amounts.cumsum()
    usual = max(abs(high[np.searchsorted(after, after[-1] / 2)]), 1e-6 * (high[-1] - low[0]))
    first, last = np.arcsinh([low[0] / usual, high[-1] / usual])
    edges = usual * np.sinh(np.linspace(first, last, _BARS + 1))
    ramps = np.column_stack([low, high]).ravel(), np.column_stack([after - amounts, after]).ravel()
    return {
        "edges": [float(f"{edge:.6g}") for edge in edges],
        "counts": np.diff(np.interp(edges, *ramps).round()).astype(np.int64).tolist(),
    }
