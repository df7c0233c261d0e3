"""Whether a column holds numbers, dates or categories, and its values as such."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from jshort.tables import cells
from jshort.tables.reading import place

Kind = Literal["numbers", "dates", "categories"]

IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row[\W_]?(names?|num|number|no)?)"
    r"|.*[a-z](Id|ID)"
)
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")


def kind_of(column: pd.Series) -> Kind:
    """By what most cells look like, so that `parse` refuses the odd ones out."""
    counts = {t: n for t, n in column.value_counts().items() if not cells.is_missing(str(t))}

    def mostly(test: Callable[[str], object]) -> bool:
        """By rows or, since one word like "unknown" may fill most rows, by distinct values."""
        passed = [n for text, n in counts.items() if test(str(text))]
        return 2 * sum(passed) >= sum(counts.values()) or 2 * len(passed) > max(len(counts), 8)

    if not counts:
        return "categories"
    if mostly(lambda text: np.isfinite(cells.days(text)) or cells.DRESSED_DATE.match(text)):
        return "dates"
    if mostly(lambda text: cells.NUMBER.fullmatch(text) or cells.DRESSED_NUMBER.fullmatch(text)):
        return "numbers"
    return "categories"


def parse(column: pd.Series, kind: Kind) -> pd.Series:
    """Floats, or labels for categories. A missing value is NaN in both."""
    codes, texts = pd.factorize(column.to_numpy())
    if kind == "categories":
        labels = np.array([cells.label(text) or np.nan for text in texts], object)
        return pd.Series(labels[codes], column.index, object, column.name)
    values = np.array([(cells.days if kind == "dates" else cells.number)(text) for text in texts])
    stray = np.isnan(values) & ~np.array([cells.is_missing(text) for text in texts])
    if stray.any():
        raise _unreadable(column.loc[stray[codes]], kind, column.index[0])
    return pd.Series(values[codes], column.index, float, column.name)


def why_not_a_feature(column: pd.Series) -> str | None:
    """The reason, if the column names its rows or says nothing about them."""
    if UNNAMED.fullmatch(str(column.name)):
        return "it has no name, like an index"
    if IDENTIFIER.fullmatch(str(column.name)):
        return "it is named like an identifier"
    filled, kind = column.loc[column != ""], kind_of(column)
    texts = filled.unique()
    if len(texts) <= (1 if len(filled) == len(column) else 0):
        return "it is the same in every row"
    if len(filled) < 10:
        return None
    if kind == "categories" and len(texts) >= 0.8 * len(filled):
        return "its text hardly repeats, like an identifier"
    counting = kind == "numbers" and len(texts) == len(column)
    if counting and (np.diff(np.sort([cells.number(text) for text in texts])) == 1).all():
        return "it counts the rows"
    return None


def describe(values: pd.Series, kind: Kind) -> str:
    """Enough for a reader to see that the column was understood."""
    known = values.dropna()
    if kind == "categories":
        names = sorted(known.unique())
        shown = ", ".join(repr(name[:30]) for name in names[:4]) + ", ..." * (len(names) > 4)
        text = f"{len(names):,} {'category' if len(names) == 1 else kind}: {shown}"
        if kept := [name for name in names if cells.is_missing(name)]:
            text += f"; {kept[0]!r} is a category, not a missing value"
        if len({name.casefold() for name in names}) < len(names):
            text += "; some differ only in case"
    elif kind == "dates":
        low, high = (np.datetime64(int(day // 1), "D") for day in (known.min(), known.max()))
        text = f"dates from {low} to {high}"
    else:
        text = f"numbers from {known.min():.6g} to {known.max():.6g}, mean {known.mean():.6g}"
    return text + f"; {len(values) - len(known):,} missing" * (len(known) < len(values))


def _unreadable(stray: pd.Series, kind: Kind, top: object) -> ValueError:
    text = stray.iloc[0]
    if kind == "dates" or cells.DRESSED_DATE.match(text):
        fault = "is not a date written like 2024-01-31"
    elif "," in text and cells.COMMA_NUMBER.fullmatch(text):
        fault = "has a decimal comma (pass --decimal-comma) or a thousands separator (remove it)"
    elif re.fullmatch(r"-?\d{1,3}([,'’\s]\d{3})+([.,]\d+)?", text):
        fault = "has a thousands separator"
    else:
        fault = "is not a plain number"
    if list(stray.index) == [top] and not re.search(r"\d", text):
        fault += " (is there a title, or a second header row?)"
    return ValueError(
        f"column {stray.name!r}, {place(stray)}: {text[:40]!r} {fault}. Correct it, or fit with "
        "--categories or --ignore for this column"
    )
