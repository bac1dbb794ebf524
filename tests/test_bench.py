"""The benchmarks' own logic. Nothing here depends on how long anything takes."""

import importlib
import os
import pkgutil
import sys
from concurrent.futures import BrokenExecutor
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from scipy import fft, ndimage, special

import bench.gpu
import gpuanom
from bench import publish
from bench.timing import check_same
from gpuanom import backend as backends
from gpuanom.cli import gpuanom as commands
from gpuanom.detectors import METHODS

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark pins cores")


def test_every_function_method_and_subcommand_has_a_row():
    from bench.rows import CASES

    functions = {name for name in gpuanom.__all__ if name.islower()} - {"score"}
    methods = {f"score {method}" for method in METHODS}
    subcommands = {f"gpuanom {name}" for name in commands.list_commands(None)}
    assert {case.subject for case in CASES} == functions | methods | subcommands
    assert len({case.name for case in CASES}) == len(CASES)


@pytest.mark.parametrize("answer", [[1, 2.1], [1, np.nan], [[1, 2]]])
def test_a_peer_with_another_answer_is_refused(answer):
    check_same([1, 2.001], np.array([1.0, 2.0]), 1e-3, "peer")
    with pytest.raises(AssertionError, match="peer"):
        check_same(answer, np.array([1.0, 2.0]), 1e-3, "peer")


@linux_only
@linux_only
def test_one_stalled_call_does_not_stand_as_a_peers_time():
    from bench.runner import _best_seconds

    now, lengths = [0.0], iter([0.9, 0.25, 0.3])

    def call():
        now[0] += next(lengths)

    assert _best_seconds({"peer": call}, lambda: now[0]) == {"peer": pytest.approx(0.25)}


def test_a_crash_costs_one_row():
    from bench.__main__ import attempt, worker

    with worker({}) as call:
        with pytest.raises(BrokenExecutor):
            call(os._exit, 1)
        assert "ValueError" in attempt(partial(call, int, "x"))["error"]
        assert call(int, "7") == 7


def test_publishing_replaces_only_the_results_and_marks_misses(tmp_path):
    row = {
        "name": "a/usual", "shape": [2, 3], "dtype": "float32", "nodata": True, "target": 2,
        "backends": {"numba": {"compile": 0, "transfer": 0, "compute": 2.0}},
        "peers": {"slow": 9.0, "quick": 3.0}, "speed_up": 1.5, "floor": 0.5, "operations": 0,
        "peak_bytes": 4e6,
    }  # fmt: skip
    results = {
        "format": publish.FORMAT,
        "machine": {"cores": 2, "processor": "a CPU", "versions": {}},
        "checks": [{"what": "waiting", "measured": 3, "most": 2}],
        "rows": [row, row | {"name": "b/usual", "peers": {}}],
    }
    page = tmp_path / "page.md"
    page.write_text(f"above\n{publish.BEGIN}\nstale\n{publish.END}\nbelow\n")
    publish.publish(results, page)
    text = page.read_text()
    assert (text[:6], text[-6:], "stale" in text) == ("above\n", "below\n", False)
    for expected in (
        "quick, 3.00 s | 1.50x, **misses 2x** | 500 ms (bytes)",
        "no peer",
        "2, **missed**",
    ):
        assert expected in text
    assert "<svg" in (tmp_path / publish.CHART).read_text()


@pytest.fixture
def pretend_gpu(monkeypatch):
    """NumPy and SciPy stand in for CuPy, and the CPU's backends for the GPU's."""
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("jax")
    cupy = ModuleType("cupy")
    runtime = SimpleNamespace(deviceSynchronize=lambda: None, getDeviceCount=lambda: 1)
    vars(cupy).update({name: getattr(np, name) for name in np.__all__})
    vars(cupy).update(cuda=SimpleNamespace(runtime=runtime), ndarray=type("ndarray", (), {}))
    cupy.from_dlpack = lambda x: np.from_dlpack(x).copy()  # JAX lends NumPy read-only arrays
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


@pytest.mark.filterwarnings("ignore")  # the peers' own
@pytest.mark.parametrize(
    "step", [x.name for x in pkgutil.iter_modules(bench.gpu.__path__) if x.name[0] != "_"]
)
def test_each_gpu_step_runs_and_its_peers_agree(step, pretend_gpu, capsys):
    importlib.import_module(f"bench.gpu.{step}").main()
    printed = capsys.readouterr().out
    assert "cuda" in printed
    assert "against" in printed
    assert "FAILED" not in printed, printed


def test_a_gpu_step_times_ours_first_and_owns_up_to_a_failed_peer(pretend_gpu, capsys):
    from bench.gpu._device import compare, step

    def stopped():
        raise KeyboardInterrupt

    @step
    def main():
        peers = [lambda: {"right": partial(np.ones, 3), "wrong": partial(np.zeros, 3)}]
        compare("first", 3, lambda backend: np.ones(3), peers)
        compare("second", 3, lambda backend: np.ones(3), [stopped])
        compare("third", 3, lambda backend: np.ones(3), peers)

    with pytest.raises(SystemExit):
        main()
    ours, peers = capsys.readouterr().out.split("first: peers")
    assert ours.count("cuda") == 3
    assert "first, against right (but a peer FAILED)" in peers


def test_slow_gpu_steps_leave_the_last_its_share():
    from bench.gpu.__main__ import run, share

    steps, left, shares = ["versions", "parity", *"abcdef"], 460, []
    for index in range(len(steps)):
        shares.append(share(left - sum(shares), steps[index:]))
    assert sum(shares) == pytest.approx(left)
    assert shares[-1] == pytest.approx(shares[2])
    assert run(["-c", "pass"], 60) is None
    assert run(["-c", "raise SystemExit(1)"], 60) == "failed"
    assert "out of time" in run(["-c", "import time; time.sleep(60)"], 0)


def test_jax_is_lent_only_aligned_tables(pretend_gpu):
    """On a GPU, XLA refuses any other."""
    from bench.gpu.texture import _shared

    offsets = []
    loops = _shared(
        {"loop": np.copy}, lambda x: offsets.append(x.ctypes.data % 16) or x, np.asarray
    )
    loops["loop"](np.ones((2, 1, 3), np.float32)[1])
    assert offsets == [0]
