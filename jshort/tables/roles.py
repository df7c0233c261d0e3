"""The part that each column plays in a fit, and the rows that can be used."""

import dataclasses
import difflib
from collections.abc import Iterable, Sequence

import pandas as pd

from jshort.tables import columns
from jshort.tables.columns import Kind
from jshort.tables.reading import Say, counted


@dataclasses.dataclass(frozen=True)
class Roles:
    """The columns that each flag of the same name was given."""

    target: Sequence[str] = ()
    remove_group: Sequence[str] = ()
    remove_number: Sequence[str] = ()
    preserve: Sequence[str] = ()
    subject: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()

    @classmethod
    def of(cls, **given: Sequence[str] | None) -> "Roles":
        """Spaced like the names in a header, and each only once."""
        tidy = {flag: [" ".join(n.split()) for n in names or ()] for flag, names in given.items()}
        return cls(**{flag: list(dict.fromkeys(names)) for flag, names in tidy.items()})

    def flags(self, name: str) -> list[str]:
        return [flag for flag, names in vars(self).items() if name in names]


@dataclasses.dataclass(frozen=True)
class ParsedTable:
    """A table's columns as values, less those that play no part."""

    values: pd.DataFrame
    kinds: dict[str, Kind]
    features: list[str]
    account: pd.DataFrame
    """How each column of the file was read."""


USES = {
    "target": "target",
    "remove_group": "removed",
    "remove_number": "removed",
    "subject": "subject",
    "ignore": "left out",
}
CLASHES = [
    set(USES),
    {"preserve", "remove_group", "remove_number", "ignore"},
    {"categories", "numbers", "remove_number"},
    {"numbers", "remove_group", "subject"},
]
"""A column may be given to one flag of each set."""


def require(table: pd.DataFrame, names: Iterable[str]) -> None:
    present = list(table.columns)
    if absent := [name for name in names if name not in present]:
        by_case = {name.casefold(): name for name in present}
        close = difflib.get_close_matches(absent[0].casefold(), by_case, 1)
        listed = ", ".join(repr(name[:40]) for name in present[:8]) + ", ..." * (len(present) > 8)
        hint = f"Did you mean {by_case[close[0]]!r}?" if close else f"Its header has {listed}"
        raise ValueError(f"the table has no column {absent[0]!r}. {hint}")


def typed(table: pd.DataFrame, roles: Roles) -> ParsedTable:
    require(table, (name for names in vars(roles).values() for name in names))
    values, kinds, features, account = {}, {}, [], []
    for name in map(str, table.columns):
        column, flags = table.loc[:, name], roles.flags(name)
        _check_flags(name, flags)
        reason = None if flags else columns.why_not_a_feature(column)
        if reason or "ignore" in flags:
            account.append((name, "left out", reason or "--ignore"))
            continue
        kinds[name] = _kind(column, flags)
        values[name] = columns.parse(column, kinds[name])
        if values[name].isna().all():
            raise ValueError(f"column {name!r} has no values")
        use = next((USES[flag] for flag in flags if flag in USES), "feature")
        features += [name] * (use == "feature")
        use += ", preserved" * ("preserve" in flags)
        account.append((name, use, columns.describe(values[name], kinds[name])))
    told = pd.DataFrame(account, columns=["Column", "Use", "Read as"])
    return ParsedTable(pd.DataFrame(values), kinds, features, told)


def usable_rows(table: ParsedTable, roles: Roles, missing: str | None, say: Say) -> pd.DataFrame:
    """Only features are ever imputed. A row that lacks anything else is dropped."""
    rows = table.values
    imputed = [n for n in table.features if missing == "impute" and n not in roles.preserve]
    if missing is None:
        refuse_gaps(rows)
    for name in rows.columns.difference(imputed, sort=False):
        if len(gaps := rows.loc[rows[name].isna()]):
            say(f"Dropped {counted(gaps)} with no {name!r}.")
            rows = rows.drop(gaps.index)
    if len(gaps := rows.loc[rows.isna().any(axis=1)]):
        say(f"Imputed missing features in {counted(gaps)}.")
    return rows


def refuse_gaps(rows: pd.DataFrame) -> None:
    for name in rows:
        if len(gaps := rows.loc[rows[name].isna()]):
            raise ValueError(
                f"column {name!r} has a missing value in {counted(gaps)}. "
                "Pass --missing drop or --missing impute"
            )


def _check_flags(name: str, flags: list[str]) -> None:
    for clash in CLASHES:
        if len(given := [f"--{flag.replace('_', '-')}" for flag in flags if flag in clash]) > 1:
            raise ValueError(f"column {name!r} cannot be given to both {given[0]} and {given[1]}")


def _kind(column: pd.Series, flags: list[str]) -> Kind:
    if {"categories", "remove_group", "subject"} & set(flags):
        return "categories"
    kind = columns.kind_of(column)
    if "remove_number" in flags and kind == "categories":
        raise ValueError(f"column {column.name!r} holds text, not numbers. Use --remove-group")
    if {"numbers", "remove_number"} & set(flags):
        return "dates" if kind == "dates" else "numbers"
    if "target" in flags and kind == "dates":
        raise ValueError(f"the target {column.name!r} holds dates; it must be numbers or classes")
    return kind
