"""Fit a table for use after a shift, which other tables describe."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jshort._checks import naming
from jshort.sklearn import AdaptedKernelRidge, AdaptedKernelRidgeClassifier
from jshort.solvers import Nystrom
from jshort.tables.columns import parse
from jshort.tables.encoding import encode
from jshort.tables.fitting import arguments, features_of, landmarks
from jshort.tables.model import TableModel
from jshort.tables.reading import Say, counted, read
from jshort.tables.roles import ParsedTable, Roles, refuse_gaps, require, usable_rows

Shift = tuple[list[tuple[pd.DataFrame, pd.DataFrame]], pd.DataFrame | None]
"""The pairs and the shifted rows, with the columns of the first table, and read as those were."""


def read_shift(
    table: ParsedTable,
    roles: Roles,
    pairs: Sequence[Sequence[Path]],
    shifted: Sequence[Path],
    missing: str | None,
    decimal_comma: bool,
    say: Say,
) -> Shift:
    def parsed(text: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        require(text, names)
        values = pd.DataFrame({n: parse(text.loc[:, n], table.kinds[n]) for n in names})
        if missing is None:
            refuse_gaps(values)
        return values

    def pair(paths: Sequence[Path]) -> tuple[pd.DataFrame, pd.DataFrame]:
        texts, sides = [], []
        for path in paths:
            with naming(str(path)):
                texts.append(read(path, say, decimal_comma, empty_rows=True))
                sides.append(parsed(texts[-1], table.features))
        before, after = sides[0], sides[1].iloc[_matching(paths, texts, table, say)]
        # An imputed value would look like a movement, so such a pair is always dropped.
        whole = before.notna().to_numpy().all(axis=1) & after.notna().to_numpy().all(axis=1)
        if not whole.any():
            raise ValueError(f"every pair of {paths[0]} and {paths[1]} has a missing value")
        if not whole.all():
            say(f"{paths[0]}: dropped {counted(before.loc[~whole])}, for a gap in either table.")
        return before.loc[whole], after.loc[whole]

    def labelled(path: Path) -> pd.DataFrame:
        with naming(str(path)):
            values = parsed(read(path, say, decimal_comma), [*table.features, *roles.target])
            own = dataclasses.replace(table, values=values)
            rows = usable_rows(own, roles, missing, lambda line: say(f"{path}: {line}"))
            _check_targets(rows.loc[:, roles.target[0]], table)
            return rows

    rows = pd.concat(map(labelled, shifted)) if shifted else None
    return [pair(paths) for paths in pairs], rows


def adapt(
    table: ParsedTable, roles: Roles, shift: Shift, kernel: str, missing: str | None
) -> TableModel:
    """`table` holds the usable rows only."""
    rows, target = table.values, roles.target[0]
    features = features_of(table)
    classes, count = table.kinds[target] == "categories", landmarks(len(rows))
    estimator = (AdaptedKernelRidgeClassifier if classes else AdaptedKernelRidge)(
        kernel=kernel, solver=Nystrom(count) if count and kernel != "linear" else None
    )
    pairs, new = shift
    estimator.fit(
        **arguments(encode(features, rows), rows, roles),
        pairs=[(encode(features, before), encode(features, after)) for before, after in pairs],
        shifted=None if new is None else (encode(features, new), new[target]),
    )
    return TableModel(target, features, estimator, missing)


def _matching(
    paths: Sequence[Path], texts: list[pd.DataFrame], table: ParsedTable, say: Say
) -> Any:
    """For each row of the first table, its row in the second: by a shared name, or in order."""
    before, after = texts
    if len(before) != len(after):
        raise ValueError(
            f"{paths[0]} has {len(before):,} rows, but {paths[1]} has {len(after):,}. They must "
            "hold the same things, a row for each"
        )
    order = np.arange(len(after))
    for name in before.columns.intersection(after.columns).difference(list(table.kinds), False):
        ours, theirs = (pd.Index(text.loc[:, name]) for text in texts)
        if not (ours.is_unique and theirs.is_unique):
            continue
        places = theirs.get_indexer(ours)
        if ((places == order) | (places < 0)).all():
            continue
        if (places < 0).any():
            raise ValueError(
                f"{paths[0]} has {ours[places < 0][0]!r} in column {name!r}, but {paths[1]} does "
                "not. They must hold the same things, a row for each"
            )
        say(f"Matched the rows of {paths[0]} and {paths[1]} by {name!r}.")
        return places
    say(f"Matched the rows of {paths[0]} and {paths[1]} by their order.")
    return order


def _check_targets(targets: pd.Series, table: ParsedTable) -> None:
    name = str(targets.name)
    if targets.empty:
        raise ValueError("no usable row is left")
    unseen = targets.loc[~targets.isin(table.values[name])]
    if table.kinds[name] == "categories" and len(unseen):
        raise ValueError(
            f"{name!r} has a class that the first table lacks, {unseen.iloc[0]!r}, in "
            f"{counted(unseen.loc[unseen == unseen.iloc[0]])}"
        )
