"""What compiling needs on either target: a disk cache that cannot go stale, and a notice."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event

_NOT_KEPT = "Set NUMBA_CACHE_DIR to a folder that can be written, to keep them."

log = logging.getLogger(__name__)


@cache
def _sources_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def jit_cached(jit: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """``jit(function)``, cached on disk for as long as no kernel source changes."""
    # Numba watches only the function's own file, and would miss an edit to a shared body.
    function.__qualname__ = f"{function.__name__}_{_sources_digest()}"
    try:
        return jit(function, cache=True, **options)
    except RuntimeError:  # neither the package folder nor the home folder is writable
        _Notice.fate = _NOT_KEPT
        return jit(function, **options)


class _Notice(event.Listener):
    given = False
    fate = "They are kept for later runs."

    def on_start(self, _: Any) -> None:
        if not _Notice.given:
            _Notice.given = True
            log.info("Compiling kernels for this machine. %s", _Notice.fate)

    def on_end(self, _: Any) -> None: ...


def announcing_compilation() -> AbstractContextManager[Any]:
    """Say so, once, if the disk cache misses and the user has to wait."""
    listening: AbstractContextManager[Any] = event.install_listener("numba:compile", _Notice())
    return listening
