"""The benchmarks' own logic. Nothing here depends on how long anything takes."""

import os
import sys
from concurrent.futures import BrokenExecutor
from functools import partial

import numpy as np
import pytest

import gpuanom
from bench import publish
from bench.timing import check_same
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
