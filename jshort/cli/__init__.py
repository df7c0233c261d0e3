"""The `jshort` command. Each command imports its own work, so that `--help` answers at once."""

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Missing = Literal["drop", "impute"]


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text, show_default=False)


Names = list[str] | None
Table = Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV, TSV or Parquet file.")]
Ignore = Annotated[Names, _column("Leave this column out.")]
Categories = Annotated[Names, _column("Read this column as categories, or a target as classes.")]
Numbers = Annotated[Names, _column("Use this column as numbers, whatever it looks like.")]
DecimalComma = Annotated[bool, typer.Option("--decimal-comma", help="Read 1.234,5 as 1234.5.")]


@app.callback()
def main() -> None:
    """Take a nuisance out of a model."""
    # Importing and tracing make millions of lasting objects, which each collection would walk.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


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


@app.command()
def fit(
    table: Table,
    target: Annotated[str, _column("What to predict: numbers or classes.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")],
    remove_group: Annotated[Names, _column("A nuisance made of groups, such as a site.")] = None,
    remove_number: Annotated[Names, _column("A nuisance that is a number, such as age.")] = None,
    pairs: Annotated[
        list[tuple[Path, Path]] | None,
        typer.Option(metavar="BEFORE AFTER", help="Two tables: the same things, across a shift."),
    ] = None,
    shifted: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="Labelled rows from after a shift.")
    ] = None,
    kernel: Annotated[
        Literal["linear", "rbf"] | None,
        typer.Option(help="With --pairs or --shifted; linear by default."),
    ] = None,
    preserve: Annotated[Names, _column("Keep what this column explains of the nuisance.")] = None,
    subject: Annotated[str | None, _column("Keep rows that share this value in one fold.")] = None,
    ignore: Ignore = None,
    max_leakage: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="SHARE", help="The most R² on the nuisance: 0.01."),
    ] = None,
    missing: Annotated[
        Missing | None, typer.Option(help="Drop rows with missing values, or impute features.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="Write the audit and a plot as HTML.")
    ] = None,
    categories: Categories = None,
    numbers: Numbers = None,
    decimal_comma: DecimalComma = False,
) -> None:
    """Fit a model and save it: to a leakage budget, or adapted to a shift.

    Repeat a flag to give it several columns.
    """
    from jshort.cli.terminal import plain_errors

    with plain_errors():
        removing = bool(remove_group or remove_number)
        if pairs or shifted:
            _check_adapting(removing, bool(shifted), max_leakage, subject, preserve)
        elif not removing:
            raise ValueError(
                "say what to remove, with --remove-group or --remove-number, or describe a shift "
                "with --pairs or --shifted"
            )
        elif kernel:
            raise ValueError("--kernel goes with --pairs or --shifted")
        from jshort.cli.fit import Files, run_adapt, run_fit
        from jshort.tables.roles import Roles

        roles = Roles.of(
            target=[target],
            remove_group=remove_group,
            remove_number=remove_number,
            preserve=preserve,
            subject=None if subject is None else [subject],
            ignore=ignore,
            categories=categories,
            numbers=numbers,
        )
        files = Files(table, pairs or [], shifted or [], out, report, decimal_comma)
        if pairs or shifted:
            run_adapt(files, roles, missing, kernel or "linear")
        else:
            budget = 0.01 if max_leakage is None else max_leakage
            run_fit(files, roles, missing, budget)


def _check_adapting(
    removing: bool, shifted: bool, max_leakage: float | None, subject: str | None, preserve: Names
) -> None:
    for flag, value in {"--max-leakage": max_leakage, "--subject": subject}.items():
        if value is not None:
            raise ValueError(f"{flag} is for a leakage budget, and cannot go with a shift's tables")
    if removing and not shifted:
        raise ValueError(
            "beside --pairs, a column to remove needs --shifted rows, which tell how much should "
            "go. To leave the column out of the features, use --ignore"
        )
    if preserve and not removing:
        raise ValueError("--preserve goes with --remove-group or --remove-number")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `jshort fit`.")],
    table: Table,
    missing: Annotated[
        Missing | None,
        typer.Option(help="Leave such rows' predictions empty, or impute. By default, as in fit."),
    ] = None,
    decimal_comma: DecimalComma = False,
) -> None:
    """Write a prediction for each row, as CSV on standard output."""
    from jshort.cli.predict import run_predict
    from jshort.cli.terminal import plain_errors

    with plain_errors():
        run_predict(model, table, missing, decimal_comma)


@app.command()
def columns(
    table: Table,
    ignore: Ignore = None,
    categories: Categories = None,
    numbers: Numbers = None,
    decimal_comma: DecimalComma = False,
) -> None:
    """Show how each column would be read, without fitting."""
    from jshort.cli.terminal import plain_errors, say, show
    from jshort.tables.reading import read
    from jshort.tables.roles import Roles, typed

    with plain_errors():
        roles = Roles.of(ignore=ignore, categories=categories, numbers=numbers)
        rows = read(table, say, decimal_comma)
        show(f"{len(rows):,} rows", typed(rows, roles).account, stderr=False)
