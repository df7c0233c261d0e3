"""`jshort predict`."""

import sys
from pathlib import Path

from jshort.cli.terminal import say
from jshort.storage.files import load
from jshort.tables.cells import NUMBER
from jshort.tables.model import TableModel
from jshort.tables.reading import read


def run_predict(saved: Path, source: Path, missing: str | None, decimal_comma: bool) -> None:
    model = load(saved)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{saved} holds a {type(model).__name__}, which has no column names. "
            "Use a model from `jshort fit`, or open this one with jshort.load"
        )
    log: list[str] = []  # held back, so that an error stands alone
    table = read(source, log.append, decimal_comma, empty_rows=True)
    result = model.predict(table, missing, log.append)
    for line in log:
        say(line)
    result["prediction"] = result["prediction"].map(_as_text)
    result.to_csv(sys.stdout.buffer, index=False, lineterminator="\n")


def _as_text(value: object) -> object:
    """An apostrophe stops a spreadsheet from running a label as a formula."""
    if isinstance(value, str) and value.startswith(tuple("=+-@")) and not NUMBER.fullmatch(value):
        return f"'{value}"
    return value
