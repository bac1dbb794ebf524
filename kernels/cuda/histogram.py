"""Counting scores on a GPU needs atomic sums, which no shared body has. CuPy's own are used."""

from __future__ import annotations

from types import NotImplementedType

from ...core.arrays import Array


def count_leading_bits(scores: Array) -> NotImplementedType:
    return NotImplemented  # type: ignore[no-any-return]
