"""Rehearsing `python -m bench.gpu` on a CPU. Nothing here depends on how long anything takes."""

import importlib
import sys
import time
from functools import partial
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from scipy import fft, ndimage, special

from bench.gpu.__main__ import STEPS, finish, peer_processes, start
from bench.gpu._board import Board
from bench.gpu._device import Part, compare, play
from bench.gpu._report import report
from gpuanom import backend as backends

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it stops processes by signals")


@pytest.fixture
def pretend_gpu(monkeypatch):
    """NumPy and SciPy stand in for CuPy, and the CPU's backends for the GPU's."""
    torch = pytest.importorskip("torch")
    pytest.importorskip("jax")
    cupy = ModuleType("cupy")
    runtime = SimpleNamespace(deviceSynchronize=lambda: None, getDeviceCount=lambda: 1)
    vars(cupy).update({name: getattr(np, name) for name in np.__all__})
    vars(cupy).update(cuda=SimpleNamespace(runtime=runtime), ndarray=type("ndarray", (), {}))
    cupy.from_dlpack = lambda x: np.from_dlpack(x).copy()  # JAX lends NumPy read-only arrays
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=lambda: None)
    scipy = SimpleNamespace(fft=fft, ndimage=ndimage)
    for name, module in {
        "cupy": cupy,
        "cupyx.scipy": scipy,
        "cupyx.scipy.special": special,
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    on_the_cpu = {name: backends.select(name) for name in ("numba", "numpy")}
    on_the_cpu |= {"cuda": on_the_cpu["numba"], "cupy": on_the_cpu["numpy"]}
    monkeypatch.setattr(backends, "_probed", on_the_cpu)
    monkeypatch.setattr(backends, "_failures", {})
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    monkeypatch.setattr("bench.gpu._device.SHRINK", 24)
    monkeypatch.setattr("bench.gpu._device._MAX_ROUNDS", 1)


@pytest.mark.filterwarnings("ignore")  # the peers' own
@pytest.mark.parametrize("step", STEPS)
def test_each_gpu_step_runs_and_its_peers_agree(step, pretend_gpu, tmp_path, capsys):
    board = Board(tmp_path)
    for is_ours in (True, False):
        play(importlib.import_module(f"bench.gpu.{step}").main, Part(board, step, is_ours))
    is_right = report(board.timings())
    printed = capsys.readouterr().out
    assert is_right, printed
    assert "against" in printed
    assert "FAILED" not in printed, printed


def test_peers_are_shared_out_and_a_missing_one_is_owned_up_to(pretend_gpu, tmp_path, capsys):
    made = []

    def with_three():
        made.append("three")
        return {"right": partial(np.ones, 3), "wrong": partial(np.zeros, 3), "broken": np.ones}

    def with_slow():
        made.append("slow")
        raise KeyboardInterrupt

    def main():
        compare("first", 3, lambda backend: np.ones(3), [with_slow, with_three])

    board = Board(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        play(main, Part(board, "step", False))
    for is_ours in (False, False, True):
        play(main, Part(board, "step", is_ours))
    assert made == ["slow", "three"]
    assert report(board.timings())
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "did not finish" in lines["slow"]
    assert "FAILED it differs in 3 of 3" in lines["wrong"]
    assert "FAILED TypeError" in lines["broken"]
    assert "against right (but a peer is missing)" in lines.get("met", lines.get("MISSED"))


def test_a_run_fails_if_our_two_backends_disagree(pretend_gpu, tmp_path):
    def main():
        compare("first", 3, lambda backend: np.full(3, 1.0 + (backend == "cuda")))

    board = Board(tmp_path)
    for is_ours in (True, False):
        play(main, Part(board, "step", is_ours))
    assert not report(board.timings())


def test_a_profiler_that_fails_loses_no_time(pretend_gpu, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.profiler.profile", mock.Mock(side_effect=RuntimeError))
    board = Board(tmp_path)
    play(partial(compare, "first", 3, lambda backend: np.ones(3)), Part(board, "step", True))
    (timing,) = board.timings()
    assert timing.seconds
    assert timing.on_card is None


def test_the_others_stop_while_one_is_timed_and_go_on_if_it_dies(tmp_path, capsys):
    board = Board(tmp_path)
    waiting = f"""
import pathlib, time
while not pathlib.Path({str(tmp_path / "timed")!r}).exists():
    time.sleep(0.01)
print("went on")
"""
    other = start(board, "other", ["-c", waiting])
    dying = f"""
import os, pathlib, time
from bench.gpu._board import Board
with Board(pathlib.Path({str(tmp_path)!r})).alone():
    while "stopped" not in pathlib.Path("/proc/{other.process.pid}/status").read_text():
        time.sleep(0.01)
    pathlib.Path({str(tmp_path / "timed")!r}).touch()
    os._exit(1)
"""
    jobs = [other, start(board, "timer", ["-c", dying])]
    assert finish(board, jobs, time.monotonic() + 60) == ["timer failed."]
    assert "went on" in capsys.readouterr().out


def test_a_step_that_hangs_is_stopped_at_the_deadline(tmp_path):
    board = Board(tmp_path)
    job = start(board, "slow", ["-c", "import time; time.sleep(600)"])
    assert finish(board, [job], time.monotonic()) == ["slow ran out of time."]
    assert job.process.returncode


@pytest.mark.parametrize("cores", [1, 16, 256])
def test_every_step_has_a_process_for_its_peers(cores):
    counts = peer_processes(STEPS, cores)
    assert min(counts.values()) >= 1
    assert sum(counts.values()) <= max(cores, len(STEPS))


def test_jax_is_lent_only_aligned_tables(pretend_gpu):
    """On a GPU, XLA refuses any other."""
    from bench.gpu.texture import _shared

    offsets = []
    loops = _shared(
        {"loop": np.copy}, lambda x: offsets.append(x.ctypes.data % 16) or x, np.asarray
    )
    loops["loop"](np.ones((2, 1, 3), np.float32)[1])
    assert offsets == [0]
