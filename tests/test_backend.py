"""Choosing a backend, and what happens when a GPU lets us down."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import gpuanom
from gpuanom import backend as backends
from gpuanom.ops.correlation import correlation_energy
from gpuanom.tiling.loading import Loader

from .support import oracles
from .support.scenes import assert_close, seabed

IMAGE, BASIS = seabed((40, 50)), np.arange(18.0).reshape(2, 3, 3)


@pytest.fixture(autouse=True)
def unprobed(monkeypatch):
    monkeypatch.delenv("GPUANOM_BACKEND", raising=False)
    for name, empty in {
        "_probed": {},
        "_failures": {},
        "_condemned": {},
        "_checked": set(),
    }.items():
        monkeypatch.setattr(backends, name, empty)


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def cupy(monkeypatch):
    """A CuPy that computes with NumPy, and CUDA kernels that are the array code."""

    class Device(nullcontext):
        id = 0

    cuda = SimpleNamespace(Device=Device, get_current_stream=nullcontext)
    fake = SimpleNamespace(arange=np.arange, fft=np.fft, cuda=cuda, ndarray=type("ndarray", (), {}))
    windows = SimpleNamespace(column_sums=lambda x, n: oracles.box_sums(x, (n, 1)))
    correlation = SimpleNamespace(correlation_energy=correlation_energy.definition)
    monkeypatch.setitem(sys.modules, "cupy", fake)
    monkeypatch.setitem(sys.modules, "gpuanom.kernels.cuda.windows", windows)
    monkeypatch.setitem(sys.modules, "gpuanom.kernels.cuda.correlation", correlation)
    monkeypatch.setattr(backends.Backend, "upload", lambda self, array: array)
    return SimpleNamespace(module=fake, windows=windows, correlation=correlation)


def raises(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def test_auto_takes_the_first_that_works(cupy):
    assert backends.select().name == "cuda"


def test_without_cupy_auto_takes_numba_and_a_name_is_an_error(no_gpu):
    assert backends.select().name == "numba"
    for name in ("cuda", "cupy"):
        with pytest.raises(gpuanom.BackendError, match=f"{name} backend.*cupy is not installed"):
            gpuanom.score(IMAGE, backend=name)


def test_no_driver(cupy, cli, monkeypatch):
    monkeypatch.setattr("gpuanom.availability.nvidia_driver", lambda: None)
    cupy.module.arange = raises(RuntimeError("cudaErrorInsufficientDriver: too old\nmore"))
    assert backends.select().name == "numba"
    code, out, _ = cli("doctor")
    assert code == 0
    assert "cuda   no   cudaErrorInsufficientDriver: too old\n" in out
    assert 'pip install ".[cuda1' in out or sys.platform == "darwin"
    assert "numba  yes" in out
    assert "The default backend is numba." in out


def test_a_cupy_that_computes_wrongly_is_not_used(cupy):
    cupy.module.arange = np.ones
    assert "wrong" in backends.failure("cupy")


def test_a_broken_numba_drops_to_cupy(cupy):
    cupy.windows.column_sums = raises(RuntimeError("libNVVM cannot be found"))
    with pytest.warns(gpuanom.BackendWarning, match="slower cupy .* cuda cannot run: libNVVM"):
        assert backends.select().name == "cupy"
    assert backends.failure("cuda") == "libNVVM cannot be found"


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("the compiler library is missing"),
        RuntimeError("cudaErrorInsufficientDriver: too old"),
        ModuleNotFoundError("No module named 'fastrlock'", name="fastrlock"),
    ],
)
def test_auto_warns_once_of_a_broken_cupy(cupy, cli, monkeypatch, error):
    monkeypatch.setattr("gpuanom.availability.nvidia_driver", object)
    cupy.module.arange = raises(error)
    assert backends.select("numba").name == "numba"  # a choice by name drops nothing
    with pytest.warns(gpuanom.BackendWarning) as warned:
        assert [backends.select().name for _ in range(2)] == ["numba", "numba"]
    assert len(warned) == 1
    assert str(warned[0].message).count(backends.failure("cupy")) == 1


def test_auto_is_quiet_with_no_card_or_no_numba_cuda(cupy, monkeypatch):
    monkeypatch.setattr("gpuanom.availability.nvidia_driver", object)
    cupy.windows.column_sums = raises(ImportError("numba-cuda is not installed"))
    assert backends.select().name == "cupy"
    backends._probed.clear()
    cupy.module.arange = raises(RuntimeError("cudaErrorNoDevice: no CUDA-capable device"))
    assert backends.select().name == "numba"


def test_auto_warns_of_a_broken_numba(no_gpu, monkeypatch):
    error = ImportError("Numba needs NumPy 2.4 or less")
    monkeypatch.setitem(backends._PROBES, "numba", raises(error))
    with pytest.warns(gpuanom.BackendWarning, match="slower numpy .* needs NumPy 2.4"):
        assert backends.select().name == "numpy"


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [(raises(TypeError("no overload")), "no overload"), (lambda image, *_: image, "differs")],
)
def test_a_kernel_that_fails_its_first_use(cupy, kernel, reason):
    cupy.correlation.correlation_energy = kernel
    by_name = backends.select("cuda")
    with pytest.warns(gpuanom.BackendWarning, match=f"cupy.*correlation_energy.*{reason}"):
        found = gpuanom.chip_glrt(IMAGE, BASIS)
    assert_close(found, oracles.chip_glrt(IMAGE, BASIS))
    assert backends.select().name == "cupy"
    with pytest.raises(gpuanom.BackendError, match=reason):
        gpuanom.chip_glrt(IMAGE, BASIS, backend=by_name)


def test_a_full_device_does_not_condemn_a_kernel(cupy):
    cupy.correlation.correlation_energy = raises(MemoryError())
    with pytest.raises(MemoryError):
        gpuanom.chip_glrt(IMAGE, BASIS)
    assert backends.select().name == "cuda"


def test_running_out_of_memory_splits_the_tile(no_gpu, monkeypatch):
    image = seabed((300, 333), [(150, 166)])
    expected, scores = gpuanom.score(image), Loader.scores

    def limited(self, window, *args):
        if window.size > limit:
            raise MemoryError
        return scores(self, window, *args)

    monkeypatch.setattr(Loader, "scores", limited)
    limit = 100 * 100
    assert_close(gpuanom.score(image), expected, 1e-4)
    limit = 10
    with pytest.raises(MemoryError):
        gpuanom.score(image)


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("GPUANOM_BACKEND", "numpy")
    assert (backends.select().name, backends.select("numba").name) == ("numpy", "numba")
    monkeypatch.setenv("GPUANOM_BACKEND", "metal")
    with pytest.raises(gpuanom.OptionError, match=r"GPUANOM_BACKEND must be.*'metal'"):
        backends.select()
