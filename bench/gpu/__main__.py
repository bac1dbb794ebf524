"""Print versions, check parity, and time each GPU path beside its peers, in under 8 minutes.

Each step has a process of its own, so one that fails, hangs or poisons the CUDA context does not
stop the others. Compiling the peers may outlast a step's share of the time. Name steps to give
those alone all of it; what was compiled is kept for the next run.
"""

from __future__ import annotations

import os
import pkgutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

BUDGET_SECONDS = 460

_WEIGHTS = {"versions": 0.6, "parity": 2.5}  # of the time, against one for any other step
_SECONDS_TO_STOP = 5
_SETTINGS = {
    "PYTHONUNBUFFERED": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_COMPILATION_CACHE_DIR": str(Path(__file__).parent / "__pycache__" / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}


def share(left: float, steps: list[str]) -> float:
    """The seconds for the first of `steps`. What it leaves goes to the others."""
    weights = [_WEIGHTS.get(name, 1) for name in steps]
    return left * weights[0] / sum(weights)


def run(arguments: list[str], seconds: float) -> str | None:
    """What went wrong, if anything."""
    with subprocess.Popen([sys.executable, *arguments], env=_SETTINGS | os.environ) as step:
        try:
            return "failed" if step.wait(seconds) else None
        except subprocess.TimeoutExpired:
            if os.name == "posix":
                step.send_signal(signal.SIGINT)  # pytest then prints the failures so far
                with suppress(subprocess.TimeoutExpired):
                    step.wait(_SECONDS_TO_STOP)
            return "ran out of time; name it to run it alone"
        finally:
            step.kill()


def main() -> int:
    steps = {
        "versions": ["gpuanom", "doctor"],
        "parity": ["pytest", "-q", "--tb=short", "--maxprocesses=8", "-m", "gpu"],
    }
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            steps[module.name] = [f"{__package__}.{module.name}"]
    chosen = sys.argv[1:] or list(steps)
    if unknown := set(chosen) - set(steps):
        sys.exit(f"There is no step {unknown.pop()}; the steps are {', '.join(steps)}.")
    deadline, troubles = time.monotonic() + BUDGET_SECONDS, []
    for index, name in enumerate(chosen):
        print(f"\n== {name}", flush=True)
        if trouble := run(["-m", *steps[name]], share(deadline - time.monotonic(), chosen[index:])):
            troubles.append(f"{name} {trouble}.")
    print("", *troubles or ["Every step ran."], sep="\n")
    return bool(troubles)


if __name__ == "__main__":
    sys.exit(main())
