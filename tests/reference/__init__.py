"""Values computed with independent software. See the README beside this file."""

from pathlib import Path

REFERENCE = Path(__file__).parent
