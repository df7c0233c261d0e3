"""A file as a table of text. What the text means is decided later, a column at a time."""

import collections
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from jshort.tables.cells import with_decimal_point

SEPARATORS = ",\t;|"
Say = Callable[[str], None]
Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


def read(
    path: Path, say: Say, decimal_comma: bool = False, empty_rows: bool = False
) -> pd.DataFrame:
    """Stripped text, with "" for an empty cell. The index gives each row's place in the file.

    With `empty_rows`, a row among the data whose cells are all empty is kept. A blank line is such
    a row only in a table of one column.
    """
    data = path.read_bytes()
    table = (
        _parquet(path, data)
        if data.startswith(b"PAR1")
        else _delimited(path, data, say, empty_rows)
    )
    if table.empty:
        raise ValueError(f"{path} has no rows of data")
    names = [" ".join(name.split()) or f"Unnamed: {i}" for i, name in enumerate(table.columns)]
    table = table.set_axis(names, axis=1)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{path} has two columns named {twice!r}. Rename one")
    return table.map(with_decimal_point) if decimal_comma else table


def place(cells: pd.Series | pd.DataFrame) -> str:
    """Where the first of these rows is, such as "line 7"."""
    return f"{cells.index.name} {cells.index[0]}"


def counted(rows: pd.Series | pd.DataFrame) -> str:
    if len(rows) == 1:
        return f"1 row ({place(rows)})"
    return f"{len(rows):,} rows (the first is {place(rows)})"


def _parquet(path: Path, data: bytes) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        stored = pyarrow.parquet.ParquetFile(io.BytesIO(data)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is a damaged Parquet file ({error})") from None
    columns = [["" if v is None else str(v).strip() for v in c.to_pylist()] for c in stored.columns]
    index = pd.RangeIndex(1, len(stored) + 1, name="row")
    table = pd.DataFrame(dict(enumerate(columns)), index, dtype=object)
    return table.set_axis(stored.column_names, axis=1)


def _delimited(path: Path, data: bytes, say: Say, empty_rows: bool) -> pd.DataFrame:
    text = _decoded(path, data)
    separator = _separator(text)
    rows = list(_rows(text, separator))
    filled = [row for row in rows if any(row[1])]
    if len(filled) < 2:
        raise ValueError(f"{path} has no rows of data")
    # A title is a lone cell above a wider table. A lone second cell is a name beside an index.
    wide = (i for i, (_, cells) in enumerate(filled[:20]) if any(cells[1:]))
    start = next(wide, 0)
    (first, header), *body = filled[start:]
    if start:
        say(f"Took line {first} as the header, and skipped the title above it.")
    _check_rows(first, header, body, separator)
    blank = [row for row in rows if first < row[0] < filled[-1][0] and not any(row[1])]
    kept = [row for row in blank if empty_rows and (len(row[1]) > 1 or len(header) == 1)]
    if skipped := len(blank) - len(kept):
        say(f"Skipped {skipped:,} blank row{'s' * (skipped > 1)}.")
    body = sorted(body + kept)
    width = len(header)
    table = pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in body],
        pd.Index([line for line, _ in body], name="line"),
        dtype=object,
    )
    used = [i for i in table if header[i] or any(table[i])]
    return table.loc[:, used].set_axis([header[i] for i in used], axis=1)


def _decoded(path: Path, data: bytes) -> str:
    advice = 'Save it as "CSV UTF-8", or as Parquet'
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} is not UTF-8 text (line {line}). {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path} is not UTF-8 text (line {line} has a zero byte). {advice}")
    return unicodedata.normalize("NFC", text)


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"cannot read line {line}: {error}. Is a quote left open?") from None


def _separator(text: str) -> str:
    """The one that cuts the most of the first rows into the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        rows = itertools.islice(_rows(text[:100_000], separator), 50)
        widths = collections.Counter(len(cells) for _, cells in rows if len(cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(SEPARATORS, key=agreement)


def _check_rows(first: int, header: list[str], body: list[Row], separator: str) -> None:
    named = max(i for i, name in enumerate(header) if name) + 1
    for line, cells in body:
        # An open quote in the last column would swallow the rows below it, and keep the width.
        if any("\n" in cell and cell.count(separator) >= max(named - 1, 1) for cell in cells):
            raise ValueError(f"line {line} opens a quote that runs on into the next rows")
        if len(cells) < named or any(cells[len(header) :]):
            raise ValueError(
                f"line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header on "
                f"line {first} has {len(header)}. Look for a title, a note, a decimal comma or "
                f"an unquoted {separator!r}"
            )
        if cells == header:
            raise ValueError(f"line {line} repeats the header. Remove it")
    for line, cells in body[:1]:
        if all(re.fullmatch(r"[(\[].*[)\]]|-*", cell) for cell in cells):
            raise ValueError(f"line {line} holds units or a rule, not data. Remove it")
    for line, cells in body[-1:]:
        label = next(filter(None, cells))
        if label.lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
            raise ValueError(f"line {line} is a row of totals ({label!r}). Remove it")
