"""Leaving out rare steps on a GPU, without waiting for the device to say that they can go.

Most tiles need no work on fill, black areas or spikes. A CPU looks, and skips the step. On a GPU a
look stalls the queue, so the step is skipped on a guess and the evidence stays on the device. It is
read when the result is, and work that guessed wrongly is done again with the step.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .arrays import Array


@dataclass
class Guesses:
    """The guesses of one attempt at a tile."""

    needed: frozenset[str] = frozenset()  # the steps that an earlier attempt showed to be needed
    evidence: list[tuple[str, Array]] = field(default_factory=list)

    def skips(self, step: str, evidence: Array) -> bool:
        """Whether to leave `step` out. That is wrong if any of `evidence` is not zero."""
        if step in self.needed:
            return False
        self.evidence.append((step, evidence))
        return True
