"""Odd spectra in cubes: SemiP, and the usual baselines."""
