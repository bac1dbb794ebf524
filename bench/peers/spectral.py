"""The spectral methods in other libraries."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

NEWTON_STEPS = 3  # the fewest that reach float32 precision at tau = 0.2


def newton_divergence(xp: Any, sigmoid: Callable[[Any], Any], x1: Any, x0: Any, tau: float) -> Any:
    """Plain Newton steps with no safeguard, and of the four results only the divergence."""
    n1, n0 = x1.shape[1], x0.shape[1]
    m, shift = n0 * n1 / (n0 + n1), x1.mean(1) - x0.mean(1)
    u = xp.concatenate([x1, x0], 1)
    u = u - u.mean(1)[:, None]
    a, beta = xp.zeros_like(shift) + math.log(n1 / n0), shift / ((u * u).mean(1) + tau**2)
    for _ in range(NEWTON_STEPS):
        p = sigmoid(a[:, None] + beta[:, None] * u)
        w = p * (1 - p)
        by_a, by_beta = n1 - p.sum(1), m * shift - (p * u).sum(1) - m * tau**2 * beta
        aa, ab, bb = w.sum(1), (w * u).sum(1), (w * u * u).sum(1) + m * tau**2
        det = aa * bb - ab * ab
        a, beta = a + (bb * by_a - ab * by_beta) / det, beta + (aa * by_beta - ab * by_a) / det
    return m * beta * shift


def jax_fit(test: Any, reference: Any, tau: float) -> Callable[[], Any]:
    import jax

    fit = jax.jit(lambda x1, x0: newton_divergence(jax.numpy, jax.nn.sigmoid, x1, x0, tau))
    on_device = jax.numpy.asarray(test), jax.numpy.asarray(reference)
    return lambda: fit(*on_device).block_until_ready()


def rx(xp: Any, cube: Any) -> Any:
    """Two matrix products in float64, which the covariance of real spectra needs."""
    spectra = cube.reshape(-1, cube.shape[2]).astype("float64")
    missing = xp.isnan(spectra[:, 0])
    count = len(spectra) - missing.sum()
    spectra[missing] = 0
    spectra -= spectra.sum(axis=0) / count
    spectra[missing] = 0
    whitening = xp.linalg.inv(xp.linalg.cholesky(spectra.T @ spectra / (count - 1)))
    white = spectra @ whitening.T
    return xp.where(missing, xp.nan, xp.einsum("ij,ij->i", white, white)).reshape(cube.shape[:2])
