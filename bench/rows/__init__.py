"""The rows of the benchmark. Variations cover each value of each factor, not every combination."""

from . import ar_arch, glrt, sonar, spectral, survey, texture

CASES = [case for part in (glrt, sonar, ar_arch, spectral, texture, survey) for case in part.CASES]
