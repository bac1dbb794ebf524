"""What ``cuda.*`` means to an emulated thread. Threads take turns, so nothing needs a lock."""

from typing import NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import overload
from numba.np.numpy_support import as_dtype

WARP = 32
POISON = 1e30
OFFERED, IN_WARP, IN_BLOCK = range(3)

_compiled = njit(boundscheck=True)


class Seat(NamedTuple):
    """A thread's place in its block.

    It writes to row `OFFERED` of `exchange`, and waits. When all of its warp or block have done so,
    the emulator copies their offers to the row that they read, `IN_WARP` or `IN_BLOCK`.
    """

    thread: int
    exchange: np.ndarray  # float64, so whole numbers are exact up to 2**53


def poison_for(dtype):
    kind = np.dtype(dtype).kind
    return POISON if kind in "fcb" else np.iinfo(dtype).max


def local_array(shape, dtype):
    return np.full(shape, poison_for(dtype), dtype)


@overload(local_array)
def _local_array(shape, dtype):
    poison = poison_for(as_dtype(dtype if isinstance(dtype, types.Number) else dtype.dtype))
    return lambda shape, dtype: np.full(shape, poison, dtype)


@_compiled
def offer(seat, mask, value):
    if np.uint32(mask) != 0xFFFFFFFF:
        raise NotImplementedError("the emulator knows only operations of a whole warp")
    seat.exchange[OFFERED, seat.thread] = value
    return value


@_compiled
def shfl_sync(seat, own, lane):
    first = seat.thread - seat.thread % WARP
    return type(own)(seat.exchange[IN_WARP, first + np.int64(lane) % WARP])


@_compiled
def _from_lane_if_any(seat, own, lane):
    return shfl_sync(seat, own, lane) if 0 <= lane < WARP else own


@_compiled
def shfl_xor_sync(seat, own, bits):
    return _from_lane_if_any(seat, own, seat.thread % WARP ^ np.int64(bits))


@_compiled
def shfl_up_sync(seat, own, distance):
    return _from_lane_if_any(seat, own, seat.thread % WARP - np.int64(distance))


@_compiled
def shfl_down_sync(seat, own, distance):
    return _from_lane_if_any(seat, own, seat.thread % WARP + np.int64(distance))


@_compiled
def ballot_sync(seat, own):
    first = seat.thread - seat.thread % WARP
    bits = 0
    for lane in range(WARP):
        bits |= np.int64(seat.exchange[IN_WARP, first + lane] != 0) << lane
    return np.int32(bits)


@_compiled
def any_sync(seat, own):
    return ballot_sync(seat, own) != 0


@_compiled
def all_sync(seat, own):
    return ballot_sync(seat, own) == -1


@_compiled
def vote(seat, predicate):
    seat.exchange[OFFERED, seat.thread] = predicate != 0
    return predicate


@_compiled
def syncthreads_count(seat, own):
    return np.int32(seat.exchange[IN_BLOCK].sum())


@_compiled
def syncthreads_or(seat, own):
    return np.int32(syncthreads_count(seat, own) > 0)


@_compiled
def syncthreads_and(seat, own):
    return np.int32(syncthreads_count(seat, own) == seat.exchange.shape[1])


def _atomic(combine):
    combine = njit(combine)

    @_compiled
    def update(array, index, value):
        old = array[index]
        array[index] = combine(old, array.dtype.type(value))
        return old

    return update


atomic_add = _atomic(lambda old, value: old + value)
atomic_max = _atomic(lambda old, value: value if value > old else old)
atomic_min = _atomic(lambda old, value: value if value < old else old)
atomic_or_ = _atomic(lambda old, value: old | value)
atomic_exch = _atomic(lambda old, value: value)
