from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from . import options


@click.command()
@options.folder
@click.option(
    "--size",
    type=click.IntRange(min=1),
    nargs=2,
    default=(4096, 4096),
    metavar="ROWS COLS",
    help="The size in pixels.  [default: 4096 4096]",
)
@click.option(
    "--targets", type=click.IntRange(min=0), help="How many.  [default: about 4 to a megapixel]"
)
@click.option(
    "--pixel-size", default=0.1, show_default=True, metavar="METRES", help="A pixel's side."
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Picks the mosaic.  [default: 0]"
)
@options.backend
@options.jobs
@options.overwrite
@options.verbosity
def simulate(output: Path, size: tuple[int, int], **settings: Any) -> None:
    """Simulate a side-scan mosaic of any size, with targets.

    Writes DIR/seabed.tif, and DIR/truth.geojson with the outline of each target.
    """
    from ..survey.commands import simulate as simulation
    from .display import StageBar

    with closing(StageBar()) as bar:
        made = simulation.simulate(output, size, progress=bar, **settings)
    count = len(made.targets)
    click.echo(click.format_filename(f"{size[0]} x {size[1]} pixels -> {made.seabed}"))
    click.echo(click.format_filename(f"{count} target{'s' * (count != 1)} -> {made.truth}"))
