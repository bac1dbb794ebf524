"""Inputs for the spectral benchmarks, and the peers that must be written out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

NEWTON_STEPS = 3  # the fewest that reach float32 precision at tau = 0.2


def mixed_cube(shape: tuple[int, int], bands: int) -> np.ndarray:
    """Mixtures of 12 smooth spectra, with noise 50 dB down. Bands are last."""
    rng = np.random.default_rng(0)
    spectra = 2000 + 100 * rng.standard_normal((12, bands)).cumsum(axis=1)
    cube = rng.dirichlet(np.full(12, 0.5), shape).astype(np.float32) @ spectra.astype(np.float32)
    return cube + 5 * rng.standard_normal(cube.shape, np.float32)


def angle_samples(pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """Test and reference samples of 104, from alike to well apart."""
    rng = np.random.default_rng(0)
    test, reference = rng.normal(0.4, 0.1, (2, pairs, 104)).astype(np.float32)
    return test + rng.exponential(0.1, (pairs, 1)).astype(np.float32), reference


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
