"""The noncausal AR-ARCH model, written slowly and obviously in float64."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

P1 = [0.05, 0.01, 0.07, 0.04]


def lags(order):
    p, q = order
    return [(r, c) for r in range(q + 1) for c in range(-p, p + 1) if (r, c) > (0, 0)]


def neighbours(image, coef, order=(1, 1), outside=0.0):
    p, q = order
    taps = np.zeros((2 * q + 1, 2 * p + 1))
    for (row, col), weight in zip(lags(order), coef, strict=True):
        taps[q + row, p + col] = taps[q - row, p - col] = weight
    return ndimage.correlate(np.float64(image), taps, mode="constant", cval=outside)


def iterate(noise, c0, coef, order, count):
    x = np.zeros(noise.shape)
    for _ in range(count):
        x = np.sqrt(c0 + neighbours(x**2, coef, order)) * noise
    return x


def solve(noise, c0, coef):
    """The fixed point of order (1, 1), as the solution of a linear system."""
    rows, cols = noise.shape
    half = sum(
        weight * sparse.kron(sparse.eye(rows, k=row), sparse.eye(cols, k=col))
        for (row, col), weight in zip(lags((1, 1)), coef, strict=True)
    )
    system = sparse.eye(noise.size) - (half + half.T) @ sparse.diags(np.float64(noise).ravel() ** 2)
    return np.sqrt(spsolve(system.tocsc(), np.full(noise.size, c0))).reshape(rows, cols) * noise


def shifted(image, lag):
    """`image` seen from a lag away, with NaN beyond its edges."""
    padded = np.pad(np.float64(image), 8, constant_values=np.nan)
    return np.roll(padded, (-lag[0], -lag[1]), (0, 1))[8:-8, 8:-8]


def half_planes(image, order, variance=1.0):
    """Eq. 20, or with a variance eq. 28: the constant, then the weights."""
    halves = [
        [np.full(image.shape, 0.5), *(shifted(image, (sign * r, sign * c)) for r, c in lags(order))]
        for sign in (-1, 1)
    ]
    usable = np.isfinite(image + np.sum(halves, axis=(0, 1)))
    wanted = (image / 2 / variance)[usable]
    fits = [np.linalg.lstsq((np.array(h) / variance)[:, usable].T, wanted)[0] for h in halves]
    return np.mean(fits, axis=0)


def tsls(x, order):
    y = np.float64(x) ** 2
    c0, *coef = half_planes(y, order)
    return half_planes(y, order, np.maximum(c0 + neighbours(y, coef, order), 0.1 * c0))


def moment_conditions(x, c0, coef, order):
    y = np.float64(x) ** 2
    e = y / (c0 + neighbours(y, coef, order, outside=np.nan))
    u = e / (1 + e / 2)
    v = np.array([shifted(u, (r, c)) + shifted(u, (-r, -c)) for r, c in lags(order)])
    usable = np.isfinite(u + v.sum(axis=0))
    return np.array([e[usable].clip(0, 16).mean() - 1, *np.cov(u[usable], v[:, usable])[0, 1:]])
