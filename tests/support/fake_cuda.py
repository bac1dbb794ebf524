"""``cupy.cuda`` for the stand-in CuPy: cards, streams and pinned memory."""

import itertools
import threading
import weakref
from types import SimpleNamespace

import numpy as np

from .ledger import ledger

cards = 1

_pinned = weakref.WeakValueDictionary()
_pointers = itertools.count(100)


class _Thread(threading.local):
    """CuPy keeps a current card, and a current stream on each card, for each thread."""

    def __init__(self):
        self.cards = [0]
        self.streams = {}


_thread = _Thread()


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = _thread.cards[-1] if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        _thread.cards.append(self.id)
        return self

    def __exit__(self, *_):
        _thread.cards.pop()

    def synchronize(self):
        ledger.note("wait", "device")


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(_pointers)
        self.device_id = -1 if null else Device().id
        self.is_non_blocking = non_blocking

    def __enter__(self):
        assert self.device_id in (-1, Device().id), "the stream belongs to another card"
        _thread.streams.setdefault(Device().id, []).append(self)
        return self

    def __exit__(self, *_):
        _thread.streams[Device().id].pop()

    def synchronize(self):
        ledger.note("wait", "stream")


Stream.null = Stream(null=True)
runtime = SimpleNamespace(
    getDevice=lambda: Device().id,
    getDeviceCount=lambda: cards,
    getDeviceProperties=lambda card: {"name": b"a stand-in"},
    deviceSynchronize=Device(0).synchronize,
)


def get_current_stream():
    return (_thread.streams.get(Device().id) or [Stream.null])[-1]


def alloc_pinned_memory(size):
    memory = np.empty(size, np.uint8)
    _pinned[id(memory)] = memory
    return memory


def is_pinned(array):
    return any(np.may_share_memory(array, memory) for memory in list(_pinned.values()))
