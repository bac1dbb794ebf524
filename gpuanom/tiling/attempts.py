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
Cuts = tuple[bool, bool]  # whether a window may be halved in its rows, and in its columns

ANY_CUT = True, True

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
    backend: Backend, work: Callable[[Window], Result | None], cuts: Cuts, window: Window
) -> list[Result]:
    """The results of `work` on a window, or on its parts, but for those that are None."""
    with backend.active():
        return _in_parts(work, cuts, window)


def _in_parts(work: Callable[[Window], Result | None], cuts: Cuts, window: Window) -> list[Result]:
    """Work on a window; in halves or quarters, if the device has too little memory for it all."""
    rows, cols = (
        (side + 1) // 2 if may_halve and side > _SMALLEST_SPLIT else side
        for side, may_halve in zip(window.shape, cuts, strict=True)
    )
    try:
        result = work(window)
        return [] if result is None else [result]
    except Exception as error:
        if (rows, cols) == window.shape or not is_out_of_memory(error):
            raise
    # Out here the traceback, and the arrays that it held, are gone.
    parts = window.split((rows, cols))
    return [result for part in parts for result in _in_parts(work, cuts, part)]
