"""The `jshort` command."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Take a nuisance out of a model."""


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where to write the picture.", dir_okay=False)] = Path(
        "jshort-demo.png"
    ),
    seeds: Annotated[int, typer.Option(help="How many random splits to run.", min=1)] = 5,
) -> None:
    """Learn that ink colour is a nuisance in handwritten digits, and draw the result."""
    from jshort.cli.demo import run_demo

    run_demo(out, seeds)
