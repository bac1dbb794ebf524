"""Benchmarks. From the repository root, run ``python -m bench``."""
