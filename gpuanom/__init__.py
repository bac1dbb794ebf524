"""Find anomalies in very large images, on a GPU or a CPU."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from .errors import (
    BackendError,
    BackendWarning,
    BatchError,
    GpuanomError,
    InputError,
    OptionError,
    OutputError,
)

__version__ = "0.1.0"

# Each function is loaded when first used, so that importing the package costs next to nothing.
_HOMES = {
    "chip_glrt": "api.glrt",
    "detect": "survey.batch",
    "find_contacts": "api.contacts",
    "score": "api.scoring",
    "semip_test": "api.semip",
}

if _TYPE_CHECKING:
    from .api.contacts import find_contacts
    from .api.glrt import chip_glrt
    from .api.scoring import score
    from .api.semip import semip_test
    from .survey.batch import detect

__all__ = [
    "BackendError",
    "BackendWarning",
    "BatchError",
    "GpuanomError",
    "InputError",
    "OptionError",
    "OutputError",
    "chip_glrt",
    "detect",
    "find_contacts",
    "score",
    "semip_test",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(_import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
