"""Messages, tables and progress on standard error. No text is taken as markup."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import pandas as pd
import rich.box
import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text


def say(message: str) -> None:
    _console().print(_text(message), soft_wrap=True)


def show(title: str, frame: pd.DataFrame, stderr: bool = True) -> None:
    table, console = Table(box=rich.box.SIMPLE_HEAD, show_edge=False), _console(stderr)
    for name in frame:
        table.add_column(_text(name), overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*map(_text, row))
    console.print("", _text(title), table, "", sep="\n")


@contextlib.contextmanager
def stages() -> Iterator[Callable[[str], Callable[[int, int | None], None]]]:
    """A line for each piece of work and, on a terminal, a bar for the current one."""
    console = _console()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def stage(description: str) -> Callable[[int, int | None], None]:
            console.print(_text(f"{description} ..."), soft_wrap=True)
            bar.reset(task)
            return lambda done, total: bar.update(task, completed=done, total=total)

        yield stage


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has seen enough, and Typer exits quietly
    except (ValueError, OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename:
            say(f"Error: {error.filename}: {error.strerror}")
        else:
            say(f"Error: {str(error) or 'out of memory'}")
        raise typer.Exit(1) from None


def _console(stderr: bool = True) -> Console:
    console = Console(stderr=stderr)
    # A log has no edge to wrap at.
    return console if console.is_terminal else Console(stderr=stderr, width=200)


def _text(value: object) -> Text:
    """Spells out control characters, which a terminal would obey, and what it cannot show."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    encoding = sys.stderr.encoding or "utf-8"
    return Text(text.encode(encoding, "backslashreplace").decode(encoding))
