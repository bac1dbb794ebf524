"""A trained subspace, and its file: plain JSON, so that opening one runs no code."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, OptionError
from .checks import as_listed
from .lengths import parsed
from .limits import check_basis, check_text

FORMAT, FORMAT_VERSION = "gpuanom model", 1


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` learns. Give it, or its file's path, to `score` or `detect` as ``model=``."""

    method: str
    basis: np.ndarray = field(repr=False)  # (layers, K, rows, cols)
    options: dict[str, Any]  # of the method, as trained; they become its defaults
    objects: int

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        try:
            check_text(Path(path).stat().st_size)
            record = json.loads(Path(path).read_bytes())
            kind, version = record["format"], record["format_version"]
            if kind != FORMAT:
                raise ValueError(kind)
            if version <= FORMAT_VERSION:
                basis = np.array(record["basis"], np.float64)
                if basis.ndim != 4 or not (np.isfinite(basis).all() and basis.any()):
                    raise ValueError(basis.shape)
                return cls(str(record["method"]), basis, dict(record["options"]), record["objects"])
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(f"{path}: is not a gpuanom model, or is cut short") from error
        raise InputError(
            f"{path}: has format version {version}, and this gpuanom reads up to "
            f"{FORMAT_VERSION}; upgrade gpuanom"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        record = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "method": self.method,
            "options": self.options,
            "objects": self.objects,
            "basis": self.basis,
        }
        text = json.dumps(record, allow_nan=False, default=lambda value: value.tolist())
        Path(path).write_text(text + "\n", encoding="utf-8")


def apply_model(method: str | None, options: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The method and options that are meant, once any ``model`` among them is opened."""
    options = parsed(dict(options))
    if (model := options.pop("model", None)) is not None:
        model = model if isinstance(model, Model) else Model.load(model)
        if as_listed(method, [model.method]) not in (None, model.method):
            raise OptionError(f"the model was trained for {model.method}, not {method}")
        given = {name: value for name, value in options.items() if value is not None}
        defaults = parsed(model.options, "the target size that the model was trained with")
        method, options = model.method, {**defaults, **given, "basis": model.basis}
    check_basis(getattr(options.get("basis"), "shape", ()))
    return method, options
