from __future__ import annotations

from contextlib import closing
from typing import Any

import click

from . import options
from .spectral_options import spectral_options


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder for the results.")
@click.option(
    "--method",
    metavar="NAME",
    help="sonar, semip, rx, local-rx, pca, est or fld.  [default: chosen by the input's bands]",
)
@click.option("--waterfall", is_flag=True, help="Rows are pings, and nadir runs down the middle.")
@click.option(
    "--target-size",
    metavar="SIZE",
    help="An object with its shadow, in metres (2.5m) or pixels (49px or 49).  [default: 20px]",
)
@click.option("--decibels", is_flag=True, help="Values are backscatter in dB.")
@click.option(
    "--threshold", type=float, help="The least score of a contact.  [default: the method's]"
)
@click.option(
    "--top",
    type=click.IntRange(min=0),
    help="Keep each input's strongest contacts, however weak unless --threshold is given.",
)
@click.option(
    "-b", "--bidx", type=click.IntRange(min=1), multiple=True, help="A band to use; repeatable."
)
@click.option("--nodata", type=float, help="A value that marks missing data.")
@click.option("--tile-size", type=click.IntRange(min=1), help="The side of a tile, in pixels.")
@spectral_options
@options.backend
@options.jobs
@options.overwrite
@options.verbosity
def detect(inputs: tuple[str, ...], output: str, **settings: Any) -> None:
    """Search rasters, or folders of them, for contacts.

    Writes DIR/<input stem>/ with score.tif, contacts.csv, contacts.geojson and run.json.
    """
    from ..survey import batch
    from .reporter import Reporter

    # A method is sent only the options that the user gave, since it may lack the others.
    given = {name: x for name, x in settings.items() if x is not None and x is not False}
    with closing(Reporter()) as reporter:
        batch.detect(inputs, output, observer=reporter, **given)
