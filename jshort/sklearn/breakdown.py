"""The audit's table, with a row for each group."""

from typing import Any

import numpy as np
import pandas as pd

from jshort.subspaces.nuisance import Groups, Nuisance

COLUMNS = ["nuisance", "group", "count", "mean", "gap"]


def by_group(
    parts: list[tuple[Any, Nuisance]],
    outputs: np.ndarray,
    worst: int,
    given: np.ndarray,
    rates: dict[str, np.ndarray],
) -> pd.DataFrame:
    """For each named part that has groups. `given` is orthonormal; `worst` picks the mean."""
    averaged, tables = pd.DataFrame({"mean": outputs[:, worst]} | rates, dtype=float), []
    for name, part in parts:
        if isinstance(part, Groups):
            present, codes, counts = np.unique(part.data, return_inverse=True, return_counts=True)
            table = pd.DataFrame(averaged.groupby(codes).mean()).assign(
                nuisance=pd.Series([name] * len(present)),
                group=[part.levels.names[code] for code in present],
                count=counts,
                gap=_gaps(np.eye(len(present))[codes], outputs, given),
            )
            tables.append(table.reindex(columns=[*COLUMNS, *rates]))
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


def _gaps(members: np.ndarray, outputs: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Each group's standardised difference from the rest, in the output where it is largest."""
    members, outputs = _unexplained(members, given), _unexplained(outputs, given)
    scale = np.outer(np.sum(members**2, axis=0), outputs.std(axis=0))
    gaps = members.T @ outputs / np.where(scale > 0, scale, np.inf)
    return gaps[np.arange(len(gaps)), np.abs(gaps).argmax(axis=1)]


def _unexplained(columns: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Less their fit on a constant and `given`, and exactly 0 where only rounding is left."""
    centred = columns - columns.mean(axis=0)
    left = centred - given @ (given.T @ centred)
    return np.where(left.std(axis=0) > 1e-13 * np.abs(columns).max(axis=0), left, 0)
