"""The emulator's warp operations, local arrays and atomics, against CUDA's own definitions."""

import numpy as np
import pytest

target = pytest.importorskip("gpuanom.kernels.cuda.target", exc_type=ImportError)
warps = pytest.importorskip("gpuanom.kernels.cuda.warps")
cuda, group_sum, group_max = target.cuda, warps.group_sum, warps.group_max

ALL = warps.WHOLE_WARP
VALUES = np.random.default_rng(0).permutation(64).astype(np.float32)


def emulated(schedule, rows):
    from ..support.emulator import emulating

    out = np.zeros((rows, 64), np.float32)
    with emulating():
        target.Kernel(schedule, (64, 1))(1, VALUES, out)
    return out


def exchanges_in_groups_of(size):
    def exchanges(values, out):
        thread = cuda.threadIdx.x
        own = cuda.local.array(size, values.dtype)
        own[0] = values[thread]
        out[0, thread] = group_sum(own[0], size)
        out[1, thread] = group_max(own[0], size)
        out[2, thread] = cuda.shfl_sync(ALL, own[0], 5)
        out[3, thread] = cuda.shfl_up_sync(ALL, own[0], 1)
        if thread < 32:  # warps need not keep in step
            out[4, thread] = cuda.shfl_down_sync(ALL, own[0], 1)
        out[5, thread] = cuda.any_sync(ALL, thread == 40)
        out[6, thread] = cuda.syncthreads_count(np.int32(own[0] < np.float32(10)))
        cuda.atomic.add(out, (7, 0), own[0])
        cuda.atomic.max(out, (7, 1), own[0])
        out[8, thread] = own[1]

    return exchanges


def test_threads_exchange_values_as_on_a_card():
    out = emulated(exchanges_in_groups_of(8), 9)
    groups = VALUES.reshape(8, 8)
    first, second = VALUES.reshape(2, 32).tolist()
    assert np.array_equal(out[0], groups.sum(axis=1).repeat(8))
    assert np.array_equal(out[1], groups.max(axis=1).repeat(8))
    assert out[2].tolist() == [first[5]] * 32 + [second[5]] * 32
    assert out[3].tolist() == first[:1] + first[:-1] + second[:1] + second[:-1]
    assert out[4, :32].tolist() == first[1:] + first[-1:]
    assert out[5].tolist() == [0] * 32 + [1] * 32
    assert out[6].tolist() == [10] * 64
    assert out[7, :2].tolist() == [VALUES.sum(), 63]
    assert out[8].min() > 1e29, "a local array starts out poisoned"


def test_the_same_kernel_compiles_for_a_card():
    from ..support.compiler import compile_and_link

    kernel = target.Kernel(exchanges_in_groups_of(8), (64, 1))
    report = compile_and_link(kernel, (VALUES, np.zeros((9, 64), np.float32)), (7, 5))
    assert report.stack_bytes == report.float64_instructions == 0


def misses_a_shuffle(values, out):
    if cuda.threadIdx.x != 35:
        out[0, cuda.threadIdx.x] = cuda.shfl_xor_sync(ALL, values[0], 1)


def test_a_thread_that_misses_a_shuffle_is_caught():
    with pytest.raises(AssertionError, match="different barriers"):
        emulated(misses_a_shuffle, 1)
