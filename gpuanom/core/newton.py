"""The settings that both forms of the logistic fit share."""

from .arrays import Array, itemsize

MOST_STEPS = 200  # a guard against hanging; hard cases converge in under 60
LONGEST_STEP = 4  # in log odds, or in multiples of the slope
TINY = 1e-30  # keeps a divisor from zero
LEAST_FLOOR = 1e-26  # of (tau / range)**2; less could not be told from `TINY`, so counts as zero


def tolerance(like: Array) -> float:
    """The relative step that ends a fit. That step is still taken, which squares the error."""
    return 1e-7 if itemsize(like) == 8 else 5e-4
