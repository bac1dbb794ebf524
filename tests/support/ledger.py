"""What work would cost on a GPU: its calls, its waits, and the bytes that it moves."""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

_LONGEST_IN_ONE_BLOCK = 1 << 14  # values; a block reduces this many in about the time of a call


class Entry(NamedTuple):
    kind: str  # "kernel", "operation", "upload", "wait" or "window reduction"
    name: str
    place: str  # the line of gpuanom that asked for it
    moved: int  # bytes
    watched: int  # bytes read of the watched array
    stream: int


class Ledger:
    def __init__(self):
        self.reset()

    def reset(self, watching=None):
        """Start afresh. `passes` will count the reads of the device array `watching`."""
        self.entries = []
        self._watched = None if watching is None else watching.host

    def note(self, kind, name, read=(), written=()):
        moved = sum(map(_bytes_held, [*read, *written]))
        watched = sum(_bytes_held(x) for x in read if self._is_watched(x))
        self.entries.append(Entry(kind, name, _place(), moved, watched, _stream()))

    def note_reduction(self, name, array, result):
        """CuPy reduces a strided array with one thread block for each value of the result."""
        is_window = not (array.flags.c_contiguous or array.flags.f_contiguous)
        if is_window and array.size > _LONGEST_IN_ONE_BLOCK * np.size(result):
            self.note("window reduction", name)

    def count(self, kind):
        return sum(entry.kind == kind for entry in self.entries)

    @property
    def kernels(self):
        return self.count("kernel")

    @property
    def calls(self):
        """Launches and copies: kernels, array operations, uploads, and reads by the host."""
        return len(self.entries) - self.window_reductions

    @property
    def waits(self):
        return self.count("wait")

    @property
    def window_reductions(self):
        return self.count("window reduction")

    @property
    def passes(self):
        """How many times the watched array was read. A kernel reads all that it is given."""
        return sum(entry.watched for entry in self.entries) / self._watched.nbytes

    @property
    def bytes_moved(self):
        """The size of every argument and result of every call, as if there were no cache."""
        return sum(entry.moved for entry in self.entries)

    def __str__(self):
        """The totals, and then each line of gpuanom that makes calls, in the order of its first."""
        counts = Counter(entry[:3] for entry in self.entries)
        moved = Counter()
        for entry in self.entries:
            moved[entry[:3]] += entry.moved
        totals = (
            f"{self.calls} calls, {self.kernels} kernels, {self.waits} waits, "
            f"{self.window_reductions} window reductions, {self.bytes_moved / 1e6:.0f} MB"
        )
        lines = (f"{n:6} {moved[key] / 1e6:8.1f} MB  {' '.join(key)}" for key, n in counts.items())
        return "\n".join([totals, *lines])

    def _is_watched(self, array):
        return self._watched is not None and np.may_share_memory(array, self._watched)


def _bytes_held(array):
    """An axis that is broadcast holds nothing more."""
    lengths = [n for n, stride in zip(array.shape, array.strides, strict=True) if stride]
    return int(np.prod(lengths)) * array.itemsize


def _stream():
    from .fake_cuda import get_current_stream

    return get_current_stream().ptr


def _place():
    """The nearest caller in gpuanom, other than its plumbing."""
    frame = sys._getframe()
    while frame := frame.f_back:
        module = frame.f_globals.get("__name__", "")
        is_plumbing = module.startswith(("gpuanom.core.", "gpuanom.backend", "gpuanom.kernels."))
        if module.startswith("gpuanom.") and not is_plumbing:
            return f"{module.removeprefix('gpuanom.')}:{frame.f_lineno}"
    return ""


ledger = Ledger()
