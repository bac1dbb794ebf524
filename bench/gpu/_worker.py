"""One process of a run: ``python -m bench.gpu._worker FOLDER STEP ours|peers``."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from ._board import Board
from ._device import Part, play

if __name__ == "__main__":
    folder, step, role = sys.argv[1:]
    main = importlib.import_module(f"{__package__}.{step}").main
    play(main, Part(Board(Path(folder)), step, role == "ours"))
