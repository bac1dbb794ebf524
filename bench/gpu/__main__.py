"""Print versions, check parity, and time each GPU path beside its peers, in under 8 minutes.

Each step has a process of its own, so one that fails, hangs or poisons the CUDA context does not
stop the others. Name steps to run only those.
"""

from __future__ import annotations

import os
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

BUDGET_SECONDS = 460


def main() -> int:
    steps = {
        "versions": ["gpuanom", "doctor"],
        "parity": ["pytest", "-q", "--tb=short", "--maxprocesses=8", "-m", "gpu"],
    }
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            steps[module.name] = [f"{__package__}.{module.name}"]
    chosen = sys.argv[1:] or list(steps)
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    deadline, failed = time.monotonic() + BUDGET_SECONDS, []
    for index, name in enumerate(chosen):
        print(f"\n== {name}", flush=True)
        left = deadline - time.monotonic()
        share = min(left, 2.5 * left / (len(chosen) - index + 1.5))
        try:
            command = [sys.executable, "-m", *steps[name]]
            subprocess.run(command, check=True, timeout=share, env=environment)
        except subprocess.SubprocessError as error:
            print(error)
            failed.append(name)
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nEvery step ran.")
    return bool(failed)


sys.exit(main())
