"""What can be known of the CUDA kernels without a GPU. Parity tests run them as ``emulated``."""

import subprocess
import sys

import numpy as np
import pytest
from gpuanom.kernels.lanes import load, store

from ..support import registry

target = pytest.importorskip("gpuanom.kernels.cuda.target", exc_type=ImportError)
cuda = target.cuda


def launches(loop, dtype):
    """The kernels that a loop's examples reach, with the arguments that its launcher passes."""
    from ..support.emulator import emulating

    seen = {}
    fused = loop.fused("cuda")
    recording = emulating(lambda kernel, blocks, *args: seen.setdefault(kernel, args))
    with recording, np.errstate(all="ignore"):  # no kernel runs, so products are of poison
        for args in loop.examples(lambda host: host.astype(dtype)):
            fused(*args)
    return seen


def bytes_passed(args):
    """The size of each value that CuPy is given. An array goes as its address."""
    parameters = []
    target.flatten(args, np.ndarray, parameters, [])
    return [8 if isinstance(x, np.ndarray) else np.asarray(x).itemsize for x in parameters]


def test_the_examples_reach_every_kernel():
    cases = ((loop, dtype) for loop in registry.hot_loops() for dtype in (np.float32, np.float64))
    reached = {kernel for case in cases for kernel in launches(*case)}
    assert reached == set(registry.cuda_kernels())


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("loop", registry.hot_loops(), ids=lambda loop: loop.name)
def test_kernels_compile_and_link_cleanly(loop, precision):
    from ..support.compiler import compile_and_link, library_of

    for kernel, args in launches(loop, precision).items():
        library = library_of(kernel, args, (7, 5))
        for capability in [(7, 5), (9, 0)]:
            report = compile_and_link(kernel, args, capability, library)
            assert report.parameter_bytes == bytes_passed(args)
            print(kernel.schedule.__name__, precision, capability, report)
            assert 0 < report.registers * kernel.threads <= 65_536
            assert report.stack_bytes == report.spilled_bytes == 0
            assert report.shared_bytes <= 48 * 1024
            assert precision == "float64" or report.float64_instructions == 0


def reverses(values, out):
    line = cuda.shared.array((1, 8), values.dtype)
    store(line, 0, cuda.threadIdx.x, load(values, cuda.blockIdx.x, cuda.threadIdx.x))
    cuda.syncthreads()
    store(out, cuda.blockIdx.x, cuda.threadIdx.x, load(line, 0, 7 - cuda.threadIdx.x))


def lacks_its_barrier(values, out):
    line = cuda.shared.array((1, 8), values.dtype)
    store(line, 0, cuda.threadIdx.x, load(values, cuda.blockIdx.x, cuda.threadIdx.x))
    store(out, cuda.blockIdx.x, cuda.threadIdx.x, load(line, 0, 7 - cuda.threadIdx.x))


def overruns(values, out):
    store(out, cuda.blockIdx.x, cuda.threadIdx.x + 1, load(values, 0, 0))


def underruns(values, out):
    store(out, 0, 0, load(values, 0, cuda.threadIdx.x - 1))


def returns_early(values, out):
    if cuda.threadIdx.x == 3:
        return
    cuda.syncthreads()


def widens(values, out):
    store(out, 0, 0, load(values, 0, 0) * 0.1)


def emulated(schedule):
    from ..support.emulator import emulating

    values = np.arange(16, dtype=np.float32).reshape(2, 8)
    out = np.zeros_like(values)
    with emulating():
        target.Kernel(schedule, (8, 1))(2, values, out)
    return np.array_equal(out, values[:, ::-1])


def test_the_emulator_shows_a_missing_barrier():
    assert emulated(reverses)
    assert not emulated(lacks_its_barrier)


@pytest.mark.parametrize("schedule", [overruns, underruns])
def test_the_emulator_catches_an_access_out_of_bounds(schedule):
    with pytest.raises(IndexError):
        emulated(schedule)


def test_the_emulator_catches_a_thread_that_skips_a_barrier():
    with pytest.raises(AssertionError, match="different barriers"):
        emulated(returns_early)


def test_the_compiler_check_sees_a_stray_float64():
    from ..support.compiler import compile_and_link

    plane = np.zeros((2, 8), np.float32)
    report = compile_and_link(target.Kernel(widens, (8, 1)), (plane, plane), (7, 5))
    assert report.float64_instructions > 0


def test_the_step_that_cuda_ranges_take_gives_pythons_values():
    script = """
import itertools, numba
from numba.core.imputils import RefType, builtin_registry, iternext_impl
from gpuanom.kernels.cuda.ranges import advance

numba.njit(lambda: 0)()  # loads Numba's own step, which this then replaces
used = []
step = iternext_impl(RefType.BORROWED)(lambda *args: used.append(advance(*args)))
builtin_registry.lower("iternext", numba.types.range_iter64_type)(step)

def walk(start, stop, step):
    seen, last = 0, -99
    for last in range(start, stop, step):
        seen = seen * 3 + last
    return seen, last

compiled = numba.njit(walk)
cases = itertools.product(range(-4, 5), range(-4, 5), (-3, -1, 1, 2))
print(all(compiled(*case) == walk(*case) for case in cases), bool(used))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"True", b"True"]


def test_kernels_compile_on_a_numpy_without_row_stack():
    script = """
import numpy as np
vars(np).pop("row_stack", None)
np.__all__ = [name for name in np.__all__ if name != "row_stack"]
from gpuanom.kernels.cuda.probe import Kernel, _scale
from tests.support.compiler import compile_and_link
plane = np.zeros((2, 8), np.float32)
assert compile_and_link(Kernel(_scale, (2, 1)), (plane, 1, np.float32(2)), (7, 5)).registers
print(hasattr(np, "vstack"), hasattr(np, "row_stack"))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"True", b"False"]
