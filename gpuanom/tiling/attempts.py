"""Attempts at one tile: again after a wrong guess, and in parts if the device lacks memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ..backend import Backend
from ..core.cards import is_out_of_memory
from ..core.guesses import Forecast, Guesses, read_evidence
from ..core.window import Window

Result = TypeVar("Result")

_SMALLEST_SPLIT = 64


def attempt(
    work: Callable[[Backend], Result], backend: Backend, needed: frozenset[str]
) -> tuple[Result, Guesses]:
    """Do `work` with the rare steps that are `needed`, and return it with its unchecked guesses.

    Work that fails after a wrong guess is done again, since the guess may be the cause.
    """
    while True:
        guesses = Guesses(needed)
        try:
            return work(replace(backend, guesses=guesses) if backend.on_gpu else backend), guesses
        except Exception as error:
            if is_out_of_memory(error):
                raise
            read_evidence([guesses])
            if not guesses.wrong:
                raise
        needed |= guesses.wrong


def until_right(work: Callable[[Backend], Result], backend: Backend, forecast: Forecast) -> Result:
    """The result of the first attempt at `work` that made no wrong guess."""
    needed = forecast.steps
    while True:
        result, guesses = attempt(work, backend, needed)
        read_evidence([guesses])
        if not guesses.wrong:
            forecast.learn(guesses)
            return result
        del result  # which frees its memory for the next attempt
        needed = guesses.needed | guesses.wrong


def on_device(
    backend: Backend, work: Callable[[Window], Result | None], may_split: bool, window: Window
) -> list[Result]:
    """The results of `work` on a window, or on its parts, but for those that are None."""
    with backend.active():
        return _in_parts(work, window, _SMALLEST_SPLIT if may_split else max(window.shape))


def _in_parts(
    work: Callable[[Window], Result | None], window: Window, smallest: int
) -> list[Result]:
    """Work on a window; in quarters, if the device has too little memory for all of it."""
    try:
        result = work(window)
        return [] if result is None else [result]
    except Exception as error:
        if max(window.shape) <= smallest or not is_out_of_memory(error):
            raise
    # Out here the traceback, and the arrays that it held, are gone.
    quarters = window.split(((window.rows + 1) // 2, (window.cols + 1) // 2))
    return [result for part in quarters for result in _in_parts(work, part, smallest)]
