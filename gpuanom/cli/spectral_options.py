"""The options of `detect` that concern cubes and the spectral methods."""

from __future__ import annotations

from collections.abc import Callable

import click


def _count_or_all(context: click.Context, option: click.Parameter, text: str | None) -> object:
    return int(text) if text and text.isdecimal() else text


_OPTIONS = [
    click.option(
        "--exclude-wavelengths",
        multiple=True,
        metavar="RANGES",
        help="Wavelengths to leave out, in nm: 1340-1450,1790-1960.",
    ),
    click.option(
        "--exclude-bands", multiple=True, metavar="RANGES", help="Bands to leave out: 1-4,104-113."
    ),
    click.option("--variable", metavar="NAME", help="The array to read from a MATLAB file."),
    click.option(
        "--band-axis",
        type=click.IntRange(-3, 2),
        metavar="AXIS",
        help="The bands' axis in a 3-D .npy file.  [default for MATLAB: 2]",
    ),
    click.option(
        "--components",
        metavar="COUNT",
        callback=_count_or_all,
        help="Principal components for a spectral method, or all.  [default: the method's]",
    ),
    click.option(
        "--tau", type=float, help="semip's floor on the spread of angles.  [default: 0.2]"
    ),
    click.option(
        "--statistic", metavar="NAME", help="semip's score: divergence (default) or chi2."
    ),
    click.option(
        "--pooling",
        type=float,
        help="How far semip raises a score to its 3x3 mean.  [default: 0.5]",
    ),
    click.option("--test-size", type=int, help="The side of the test cell: semip, pca, est, fld."),
    click.option("--ring-width", type=int, help="Of the background: local-rx, pca, est, fld."),
    click.option("--shrinkage", type=float, help="Of local-rx's covariance.  [default: 0.1]"),
]


def spectral_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
