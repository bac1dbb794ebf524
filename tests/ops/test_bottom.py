import numpy as np
import pytest

from gpuanom.core.arrays import to_host
from gpuanom.ops.bottom import BottomRule, measure_pings

RULE = BottomRule(pulse=3, glare=5, black=0.1, least_level=1e-3)


def measured(smooth, amplitude, valid):
    """One side of one ping, from nadir outward."""
    quarter = len(smooth) // 4
    outer = amplitude[quarter:][valid[quarter:]]
    brightness = outer.mean() if len(outer) else np.nan
    level = np.nanmax([amplitude[:quarter].sum() / max(quarter, 1), brightness])
    black = RULE.black * np.clip(level, RULE.least_level, 1)
    lit = sorted((x for x in smooth[quarter:][valid[quarter:]] if x > black), reverse=True)
    edge = (lit[len(lit) // 2] if lit else black) / 2
    near = range(RULE.pulse, max(quarter, RULE.pulse + 1))
    darkest = min(near, key=lambda at: smooth[at] if valid[at] else np.inf)
    bottom = next((at for at in range(darkest, len(smooth)) if smooth[at] > edge), 0)
    start = RULE.glare + bottom * (bottom > darkest)
    return start * (valid[darkest] and level > 0), brightness


@pytest.mark.parametrize("width", [9, 341])
def test_each_ping_is_measured_as_by_a_plain_loop(backend, rng, width):
    distance = abs(np.arange(width) - (width - 1) / 2)
    amplitude = rng.gamma(8, 1 / 8, (13, width)) * (0.02 + (distance / width * 5) ** 2).clip(0, 1)
    amplitude[2] *= 1e-5
    amplitude[3] = 0
    amplitude[4] = amplitude[4].round(1)  # which makes ties
    amplitude[5, ::7] = 1e8
    valid = rng.random(amplitude.shape) > 0.1
    valid[6] = False
    valid[7] = distance > width / 7
    valid[8] = distance < width / 9
    amplitude = (amplitude * valid).astype(np.float32)
    smooth = amplitude[1:-1] + np.float32(0.3) * amplitude[2:] * (np.arange(11) > 4)[:, None]

    planes = smooth, amplitude[1:], valid[1:]
    sides = np.s_[width // 2 - 1 :: -1], np.s_[width - width // 2 :]
    expected = [[measured(*(x[row, side] for x in planes)) for row in range(11)] for side in sides]
    found = backend.run(measure_pings, *map(backend.upload, (smooth, amplitude, valid)), 1, RULE)
    np.testing.assert_allclose(to_host(found), np.swapaxes(expected, 1, 2), rtol=1e-5)
