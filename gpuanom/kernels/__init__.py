"""In a checkout, point at the top-level ``kernels/`` folder, which installs in this place."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[2] / "kernels")]
