"""Keeping count of a batch, in which one bad input does not stop the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from ...errors import BatchError, GpuanomError, InputError, OutputError
from ..inputs import Input
from ..outputs import merged
from ..outputs.deliverables import Detection
from ..results import folder

Result = TypeVar("Result")


class Observer:
    """Hears how a batch is going, always on the calling thread. This one ignores it."""

    def planned(self, inputs: Sequence[Input]) -> None: ...

    def progress(self, stage: str, done: int, total: int) -> None: ...

    def finished(self, detection: Detection) -> None: ...

    def failed(self, error: GpuanomError) -> None: ...

    def merged(self, path: Path, contacts: int, searched_km2: float | None) -> None: ...


def _attempt(
    forgiven: tuple[type[GpuanomError], ...], item: Input, work: Callable[[], Result]
) -> Result | GpuanomError:
    """The result, or an error that concerns this input alone."""
    try:
        return work()
    except forgiven as error:
        named = type(error)(f"{item.given}: {error}")
        named.__cause__ = error.with_traceback(None)  # which would keep its arrays alive
        return named


class Tally:
    def __init__(
        self,
        inputs: Sequence[Input],
        observer: Observer | None,
        forgiven: tuple[type[GpuanomError], ...] = (InputError, OutputError),
    ) -> None:
        self.inputs, self.observer = inputs, observer or Observer()
        self.attempt = partial(_attempt, forgiven)  # any thread or process may call this
        self.results: dict[Input, Detection] = {}
        self._errors: list[GpuanomError] = []
        self.observer.planned(inputs)

    def add(self, item: Input, outcome: Detection | GpuanomError) -> None:
        if isinstance(outcome, Detection):
            self.results[item] = outcome
            self.observer.finished(outcome)
            if outcome.summary is not None:
                outcome.summary.warn(outcome.input, stacklevel=3)
        elif len(self.inputs) == 1:
            raise outcome
        else:
            self._errors.append(outcome)
            self.observer.failed(outcome)

    def merge(self, output: Path, overwrite: bool) -> None:
        if survey := merged.merge(output, overwrite):
            self.observer.merged(output / folder.CSV, survey["contacts"], survey["searched_km2"])

    def outcome(self) -> list[Detection]:
        results = [self.results[item] for item in self.inputs if item in self.results]
        if self._errors:
            raise BatchError(results, self._errors)
        return results
