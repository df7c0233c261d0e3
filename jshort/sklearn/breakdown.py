"""The audit's table, with a row for each group."""

from typing import Any

import numpy as np
import pandas as pd

from jshort.subspaces.nuisance import Groups, Nuisance

COLUMNS = ["nuisance", "group", "count", "mean", "gap"]


def by_group(
    parts: list[tuple[Any, Nuisance]], averaged: dict[str, np.ndarray], gaps: np.ndarray
) -> pd.DataFrame:
    """For each named part that has groups. `gaps` has a row for each column of the parts."""
    worst, start, tables = gaps[np.arange(len(gaps)), np.abs(gaps).argmax(axis=1)], 0, []
    for name, part in parts:
        if isinstance(part, Groups):
            present, codes, counts = np.unique(part.data, return_inverse=True, return_counts=True)
            table = pd.DataFrame(pd.DataFrame(averaged, dtype=float).groupby(codes).mean()).assign(
                nuisance=pd.Series([name] * len(present)),
                group=[part.levels.names[code] for code in present],
                count=counts,
                gap=worst[start + present],
            )
            tables.append(table.reindex(columns=list(dict.fromkeys([*COLUMNS, *averaged]))))
        start += part.size
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def rates(y: Any, decisions: Any, classes: Any) -> dict[str, np.ndarray]:
    """Columns whose mean over a group is a rate. NaN marks the rows that do not count."""
    if decisions is None:
        return {}
    chosen, truth = np.ravel(decisions), None if y is None else np.ravel(y)
    if classes is None:
        classes = np.unique(chosen if truth is None else np.concatenate([chosen, truth]))
    if len(classes) == 2:
        columns = {"selection rate": chosen == classes[1]}
    else:
        columns = {f"selection rate of {label}": chosen == label for label in classes}
    if truth is not None:
        columns["error rate"] = wrong = chosen != truth
        if len(classes) == 2:
            columns["false positive rate"] = np.where(truth == classes[0], wrong, np.nan)
            columns["false negative rate"] = np.where(truth == classes[1], wrong, np.nan)
    return columns
