"""Sharing out cards and streams among the threads that work on tiles."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Any

from ..backend import Backend, on_card

_STREAMS_ON_A_CARD = 16


def every_device(backend: Backend) -> list[Backend]:
    """`backend`, and then the same on each other visible GPU."""
    if not backend.scopes:
        return [backend]
    import cupy

    others = (n for n in range(cupy.cuda.runtime.getDeviceCount()) if n != backend.device.id)
    return [backend, *(on_card(backend, number) for number in others)]


def for_workers(devices: list[Backend]) -> list[Backend]:
    """A backend for each worker thread that sends tiles from the host, taking the cards in turn.

    Each has a stream of its own, so that one's transfers overlap another's kernels. Those streams
    keep in order with CUDA's default one. A caller who chose another stream has all work put on it.
    """
    if not devices[0].scopes or devices[0].scopes[1]().ptr:
        return devices
    return [
        replace(each, scopes=(each.scopes[0], partial(_worker_stream, each.device.id, worker)))
        for worker in range(_STREAMS_ON_A_CARD)
        for each in devices
    ]


@cache
def _worker_stream(card: int, worker: int) -> Any:
    """A stream on the current card. It is kept, since CuPy pools memory for each stream.

    A forked child must keep it too: destroying it there would call CUDA, and fail.
    """
    import cupy

    return cupy.cuda.Stream()
