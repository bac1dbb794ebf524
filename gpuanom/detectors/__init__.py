"""The methods. Each module's ``build(scene, **options)`` gives a `protocol.Detector`."""

from __future__ import annotations

import importlib
import inspect
from typing import Any

from ..errors import InputError, OptionError
from .protocol import Detector, Scene

METHODS = {"sonar": "sonar", "ar-arch": "ar_arch", "texture": "texture"}  # name: module


def choose_method(method: str | None, scene: Scene) -> str:
    if method is None:
        if scene.bands != 1 and not scene.is_colour:
            raise InputError(f"no method takes {scene.bands} bands; choose one band with --bidx")
        return "sonar"
    if method not in METHODS:
        raise OptionError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    return method


def build_detector(method: str, scene: Scene, options: dict[str, Any]) -> Detector:
    build = importlib.import_module(f".{METHODS[method]}", __package__).build
    _, *known = inspect.signature(build).parameters
    for name in options:
        if name not in known:
            raise OptionError(f"{method} has no option {name!r}; it takes {', '.join(known)}")
    detector: Detector = build(scene, **options)
    return detector
