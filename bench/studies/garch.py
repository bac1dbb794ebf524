"""The paper's rival: a causal 2-D GARCH(1,1,1,1), fitted by Gaussian maximum likelihood.

A pixel's variance is a constant, plus weights on the squares and the variances of its three
neighbours above and to the left.
"""

from __future__ import annotations

import numba
import numpy as np
from scipy.optimize import minimize


@numba.njit
def _recursion(squares: np.ndarray, theta: np.ndarray) -> np.ndarray:
    variance = np.full(squares.shape, squares.mean())
    for row in range(1, squares.shape[0]):
        for col in range(1, squares.shape[1]):
            total = theta[0]
            for index, at in enumerate(((row, col - 1), (row - 1, col), (row - 1, col - 1))):
                total += theta[1 + index] * squares[at] + theta[4 + index] * variance[at]
            variance[row, col] = total
    return variance


def variance(x: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return _recursion(np.square(x, dtype=np.float64), theta)


def fit(x: np.ndarray) -> np.ndarray:
    squares = np.square(x, dtype=np.float64)

    def deviance(theta: np.ndarray) -> float:
        fitted = _recursion(squares, theta)
        return float(np.mean(np.log(fitted) + squares / fitted))

    start = np.array([0.7 * squares.mean(), *[0.05] * 6])
    # Three variance weights of under a third each keep the recursion stable.
    bounds = [(1e-6 * squares.mean(), None), *[(0, 1)] * 3, *[(0, 0.33)] * 3]
    return minimize(deviance, start, bounds=bounds, options={"ftol": 1e-6}).x
