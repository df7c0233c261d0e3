"""From a column's values to features. What is learned from the training rows is kept here."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from jshort.diagnostics.far import far_rows
from jshort.tables.columns import Kind

MOST_CATEGORIES = 200


@dataclasses.dataclass(frozen=True)
class Numbers:
    """Standardised, with the median in the place of a missing value."""

    name: str
    kind: Kind
    median: float = 0.0
    mean: float = 0.0
    scale: float = 1.0

    def fitted(self, values: pd.Series) -> Self:
        known = values.dropna().to_numpy(float)
        median = float(np.median(known)) if len(known) else 0.0
        filled = values.fillna(median).to_numpy(float)
        filled = filled[~far_rows(filled)]  # which would squash all the other values
        reach = np.ptp(filled)  # in whose units no square overflows
        scale = float(reach * (filled / reach).std()) if reach else 1.0
        return dataclasses.replace(self, median=median, mean=float(filled.mean()), scale=scale)

    def encode(self, values: pd.Series) -> np.ndarray:
        return (values.fillna(self.median).to_numpy(float)[:, None] - self.mean) / self.scale


@dataclasses.dataclass(frozen=True)
class Categories:
    """One-hot. An empty cell is a category, and an unseen one is the training rows' average."""

    name: str
    kind: Kind
    levels: tuple[str, ...]
    """The commonest first. Those past `MOST_CATEGORIES` share one feature."""
    shares: tuple[float, ...] = ()

    def fitted(self, values: pd.Series) -> Self:
        counts = np.bincount(self._codes(values), minlength=self._width)
        return dataclasses.replace(self, shares=tuple((counts / len(values)).tolist()))

    def encode(self, values: pd.Series) -> np.ndarray:
        return np.vstack([np.eye(self._width), self.shares])[self._codes(values)]

    def unseen(self, values: pd.Series) -> pd.Series:
        return values.loc[values.notna() & ~values.isin(self.levels)]

    @property
    def _width(self) -> int:
        return min(len(self.levels), MOST_CATEGORIES + 1)

    def _codes(self, values: pd.Series) -> np.ndarray:
        """-1 for an unseen category."""
        labels = np.where(values.isna(), "", values)
        return np.minimum(pd.Index(self.levels).get_indexer(pd.Index(labels)), MOST_CATEGORIES)


Feature = Numbers | Categories


def feature(name: str, kind: Kind, values: pd.Series) -> Feature:
    if kind != "categories":
        return Numbers(name, kind).fitted(values)
    levels, counts = np.unique(np.where(values.isna(), "", values), return_counts=True)
    return Categories(name, kind, tuple(levels[np.argsort(-counts, kind="stable")])).fitted(values)


def encode(features: Sequence[Feature], rows: pd.DataFrame) -> np.ndarray:
    return np.hstack([each.encode(rows.loc[:, each.name]) for each in features])
