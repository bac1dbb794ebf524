from __future__ import annotations

from contextlib import closing
from pathlib import Path

import click

from . import options


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write in.  [default: a new gpuanom-demo]",
)
@options.backend
@options.overwrite
@options.verbosity
def demo(output: Path | None, backend: str, overwrite: bool) -> None:
    """Simulate a seabed with targets, search it, and draw the result."""
    from ..survey.commands.demo import run_demo
    from .reporter import Reporter

    if output is None:
        output, number = Path("gpuanom-demo"), 1
        while output.exists() and not overwrite:
            number += 1
            output = Path(f"gpuanom-demo-{number}")
    with closing(Reporter()) as reporter:
        outcome = run_demo(output, backend, overwrite, reporter)
    click.echo(f"Picture: {outcome.picture}")
    click.echo(
        f"Found {outcome.found} of {outcome.targets} targets, "
        f"with {outcome.false_alarms} false alarm{'s' * (outcome.false_alarms != 1)}."
    )
