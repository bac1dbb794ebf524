"""Settings for a process that is wholly ours: the command line, or one of its workers."""

import gc
import sys

_UNUSED = ("geopandas", "pandas", "pyarrow")


def start_quickly() -> None:
    # Imports make a great many objects and no garbage.
    gc.set_threshold(50_000)
    # pyogrio loads these if it can, for data frames that nothing here makes. They cost a second.
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
