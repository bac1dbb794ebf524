"""Slow and obvious forms, in float64, that share no code with the product."""

from itertools import product

import numpy as np
from scipy import linalg, ndimage, signal

AR = np.array(
    [
        [-0.006, -0.024, 0.059, -0.024, -0.006],
        [-0.024, 0.039, -0.217, 0.039, -0.024],
        [0.059, -0.217, 1, -0.217, 0.059],
        [-0.024, 0.039, -0.217, 0.039, -0.024],
        [-0.006, -0.024, 0.059, -0.024, -0.006],
    ]
)


def correlate(image, taps):
    return ndimage.correlate(image.astype(np.float64), taps.astype(np.float64), mode="constant")


def box_sums(image, box):
    return correlate(correlate(image, np.ones((box[0], 1))), np.ones((1, box[1])))


def chip_glrt(residual, basis, variance=1.0):
    z = residual.astype(np.float64) / np.sqrt(variance)
    span = linalg.orth(basis.reshape(len(basis), -1).T.astype(np.float64), rcond=1e-6)
    return sum(correlate(z, chip.reshape(basis.shape[1:])) ** 2 for chip in span.T)


def peaks(scores, separation, threshold):
    radius = max(separation // 3, 1)
    maxima = []
    for (row, col), value in np.ndenumerate(scores):
        top, left = max(row - radius, 0), max(col - radius, 0)
        around = scores[top : row + radius + 1, left : col + radius + 1]
        if value >= threshold:
            first = np.argwhere(around == np.nanmax(around))[0]
            flat = np.nanmin(around) == value and np.isfinite(around).sum() > 1
            if tuple(first) == (row - top, col - left) and not flat:
                maxima.append((row, col, float(value)))
    maxima.sort(key=lambda peak: (-peak[2], peak[0], peak[1]))
    return [
        (row, col, value)
        for rank, (row, col, value) in enumerate(maxima)
        if all((row - r) ** 2 + (col - c) ** 2 > separation**2 for r, c, _ in maxima[:rank])
    ]


def sonar_basis():
    y, x = np.mgrid[-10:11, -6:15]
    chips = []
    for b, length, a in product((1, 1.5, 2.5, 4), (4, 8, 16), (0.5, 1, 2)):
        shadow = (x >= 3) & (x < 3 + length)
        drawn = np.exp(-(y**2) / (2 * b * b)) * (a * np.exp(-(x**2) / 2.88) - shadow)
        chip = signal.correlate(drawn, AR, "valid")
        chips.append(chip.ravel() / np.linalg.norm(chip))
    basis = np.linalg.svd(chips)[2][:3]
    return (basis * np.sign(basis @ np.mean(chips, axis=0))[:, None]).reshape(3, 17, 17)


def sonar_looks():
    """Two chips for each of eight headings, the main one first."""
    pixels = [(y, x) for y in range(-8, 9) for x in range(-8, 9) if y * y + x * x <= 8.5**2]
    y, x = np.transpose(pixels)

    def blind(values, across):
        stripes = np.array(
            [np.interp(across, [at - 1, at, at + 1], [0, 1, 0]) for at in range(-9, 10)]
        )
        span = linalg.orth(stripes.T, rcond=1e-3)
        return values - span @ (span.T @ values)

    looks = np.zeros((8, 2, 17, 17))
    for (look, angle), (index, chip) in product(
        enumerate(np.arange(8) * np.pi / 4), enumerate(sonar_basis()[:2])
    ):
        along = x * np.sin(angle) + y * np.cos(angle)
        across = x * np.cos(angle) - y * np.sin(angle)
        turned = (
            np.sinc(along[:, None] - y)
            * np.sinc(across[:, None] - x)
            @ blind(chip[y + 8, x + 8], x)
        )
        values = blind(turned, across)
        looks[look, index, y + 8, x + 8] = values / np.linalg.norm(values)
    return looks


def ring_sums(image, outer, inner):
    """Sums around every fourth corner of a pixel, interpolated to the centres of the pixels."""
    margin = max(outer)
    padded = np.pad(image.astype(np.float64), margin)

    def box(row, col, shape):
        top, left = margin + row - shape[0] // 2, margin + col - shape[1] // 2
        return padded[top : top + shape[0], left : left + shape[1]].sum()

    rows, cols = (range(0, length + 4, 4) for length in image.shape)
    corners = [[box(row, col, outer) - box(row, col, inner) for col in cols] for row in rows]
    return ndimage.map_coordinates(corners, (np.indices(image.shape) + 0.5) / 4, order=1)


def sonar_mosaic(image):
    chips = sonar_looks().reshape(16, 17, 17)
    ratios = _ratios(*_relative(image), [(41, 41)], (48, 48), (24, 24), chips)
    main = np.maximum(ratios[::2], 0) ** 2
    return (main + np.minimum(ratios[1::2] ** 2, main)).sum(axis=0) / 2


def sonar_waterfall(image):
    """For an even width with no nodata."""
    h, _ = _relative(image)
    smooth = ndimage.gaussian_filter(h, (4, 1), mode="constant", truncate=3)
    half = image.shape[1] // 2
    scores = []
    for side in (np.s_[:, half - 1 :: -1], np.s_[:, half:]):
        bottom = []
        for row, ping in zip(smooth[side], h[side], strict=True):
            black = 0.1371 * min(max(ping[: half // 4].mean(), ping[half // 4 :].mean()), 1)
            outer = np.sort(row[half // 4 :][row[half // 4 :] > black])[::-1]
            darkest = 6 + row[6 : half // 4].argmin()
            beyond = (row[darkest:] > (outer[len(outer) // 2] / 2 if len(outer) else 0)).argmax()
            bottom.append(darkest + beyond if beyond else 0)
        valid = np.arange(half) >= ndimage.median_filter(bottom, 31)[:, None] + 6
        level = h[side][:, half // 4 :].mean(axis=1)
        valid[ndimage.binary_dilation(level < 0.6 * ndimage.median_filter(level, 61))] = False
        scores.append(
            (
                _ratios(h[side], valid, [(41, 1), (1, 81)], (40, 56), (16, 32), sonar_basis()) ** 2
            ).sum(0)
        )
    return np.hstack([scores[0][:, ::-1], scores[1]])


def _relative(image):
    """For a small image of plain amplitudes, whose only flat areas are zero."""
    valid = np.isfinite(image)
    corners = product(range(0, image.shape[0], 8), range(0, image.shape[1], 8))
    cells = [image[row:, col:][:8, :8].astype(np.float64) for row, col in corners]
    cells = [cell[np.isfinite(cell)] for cell in cells]
    means = [cell.mean() for cell in cells if len(cell) >= 16 and (cell == 0).mean() <= 0.5]
    return np.where(valid, image / np.median(means), 0).astype(np.float64), valid


def _ratios(h, valid, gain_boxes, outer, inner, chips):
    def mean(values, box):
        return box_sums(values * valid, box) / np.maximum(box_sums(valid, box), 1)

    run = valid & (np.minimum(mean(h, (81, 1)), mean(h, (1, 81))) < 0.1371)
    black = ndimage.binary_dilation(run, np.ones((11, 11)), 6, mask=valid & (h < 0.1371))
    valid = valid & ~ndimage.maximum_filter(black, 5, mode="constant")
    for box in gain_boxes:
        h = h / np.maximum(mean(h, box), 1e-30) * valid
    residual = correlate(2 * (np.sqrt((h + 0.07) / 1.07) - 1) * valid, AR) * valid
    count = ring_sums(valid, outer, inner)

    def ratio(chip):
        r = correlate(residual, chip)
        ring = ring_sums(abs(r) * valid, outer, inner)
        return r / (1.2533 * ring / np.maximum(count, 1) + 0.02)

    searched = valid & (count >= 0.15 * (np.prod(outer) - np.prod(inner)))
    return np.where(searched, [ratio(chip) for chip in chips], np.nan)
