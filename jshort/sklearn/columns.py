"""Tell the features of a table from its nuisance columns."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import check_rows
from jshort.subspaces.reading import as_pandas, infer


class NuisanceEstimator(BaseEstimator):
    """Takes its nuisance as `nuisance=`, or from `nuisance_columns`, which are not features."""

    # Asked for by default, since a router that dropped them would leave nothing to remove.
    __metadata_request__fit: ClassVar = {"nuisance": True, "given": True}

    nuisance_columns: Any
    n_features_in_: int
    feature_names_in_: np.ndarray
    nuisance_positions_: list[int]

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _read(
        self,
        X: Any,
        nuisance: Any,
        given: Any,
        unless: str | None,
        reset: bool = True,
        **options: Any,
    ) -> tuple[np.ndarray, Subspace | None]:
        """The features and the nuisance. A missing one is an error if `unless` names a way out."""
        check_aligned(X=X, nuisance=nuisance, given=given)
        if self.nuisance_columns is None:
            self.nuisance_positions_ = []
            features = self._validated(X, reset, options)
        else:
            if nuisance is not None:
                raise ValueError("give the nuisance as nuisance= or as nuisance_columns, not both")
            X = _table(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
            self.nuisance_positions_ = self._positions(X)
            features, nuisance = self._features(X, **options), self._nuisance_in(X)
        if nuisance is None:
            if unless is not None:
                raise ValueError(
                    f"{type(self).__name__} has no nuisance to remove. Pass fit(..., nuisance=z) "
                    f"or set nuisance_columns; to remove nothing on purpose, set {unless}"
                )
            return features, None
        subspace = infer("nuisance", nuisance, given)
        unsplit = "nuisance (a search cannot split a Subspace, so pass an array or a data frame)"
        check_rows(unsplit if isinstance(nuisance, Subspace) else "nuisance", subspace, X=features)
        return features, subspace

    def _features(self, X: Any, **options: Any) -> np.ndarray:
        """The features of new rows, which may or may not have the nuisance columns."""
        if not self.nuisance_positions_:
            return self._validated(X, False, options)
        X, kept = _table(X), self._feature_positions()
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_
            X = X.drop(columns=names[self.nuisance_positions_], errors="ignore")
            if list(X.columns) != list(names[kept]):
                raise ValueError(
                    f"X has the features {list(X.columns)}, but fit was given {list(names[kept])}"
                )
        elif X.shape[1] == self.n_features_in_:
            X = _take(X, kept)
        elif X.shape[1] != len(kept):
            raise ValueError(
                f"X has {X.shape[1]} columns, but {type(self).__name__} expects {len(kept)} "
                f"features, or {self.n_features_in_} columns with the nuisance"
            )
        with _naming_text(X):
            return check_array(X, estimator=self, input_name="X", **_ARRAY | options)

    def _validated(self, X: Any, reset: bool, options: dict[str, Any]) -> Any:
        with _naming_text(X := as_pandas(X)):
            return validate_data(self, X, reset=reset, **_ARRAY | options)

    def _nuisance_in(self, X: Any) -> Any:
        table = _table(X)
        if not self.nuisance_positions_:
            raise ValueError("pass nuisance=, with a value for each of these rows")
        if table.shape[1] != self.n_features_in_:
            raise ValueError("pass nuisance=, or rows that have the nuisance columns")
        if isinstance(table, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            return table[self.feature_names_in_[self.nuisance_positions_]]
        return _take(table, self.nuisance_positions_)

    def _feature_positions(self) -> np.ndarray:
        return np.delete(np.arange(self.n_features_in_), self.nuisance_positions_)

    def _positions(self, X: Any) -> list[int]:
        names, positions = list(getattr(self, "feature_names_in_", [])), []
        labels = list(getattr(X, "columns", []))
        for column in np.atleast_1d(np.array(self.nuisance_columns, dtype=object)):
            whole = isinstance(column, int | np.integer) and not isinstance(column, bool)
            if isinstance(column, str) and column in names:
                positions.append(names.index(column))
            elif whole and column in labels and labels.index(column) != column:
                raise ValueError(
                    f"nuisance_columns has {column}, which is ambiguous: the column of that label "
                    f"is at position {labels.index(column)}. Use X.rename(columns=str) and a name"
                )
            elif whole and -X.shape[1] <= column < X.shape[1]:
                positions.append(int(column) % X.shape[1])
            else:
                known = f"its columns are {names}" if names else f"it has {X.shape[1]} unnamed ones"
                raise ValueError(f"nuisance_columns has {column!r}, which is not in X: {known}")
        if not positions:
            raise ValueError("nuisance_columns is empty; use None if there are none")
        return sorted(set(positions))


def check_aligned(**tables: Any) -> None:
    """Rows are paired by position, so the same pandas index in another order must be a mistake."""
    indexes = [(k, v.index) for k, v in tables.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for (first, ours), (second, theirs) in itertools.combinations(indexes, 2):
        if len(ours) == len(theirs) and not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                f"{second} has the index of {first} in another order, but rows are paired by "
                f"position. Pass {second}.loc[{first}.index], or reset both indexes"
            )


# Our own check for NaN comes later, and names the row and the column.
_ARRAY = {"dtype": np.float64, "ensure_all_finite": False}


@contextlib.contextmanager
def _naming_text(X: Any) -> Iterator[None]:
    """scikit-learn names the value that is not a number, but not its column."""
    try:
        yield
    except ValueError as error:
        if not isinstance(X, pd.DataFrame) or "convert" not in str(error):
            raise
        names = list(X.select_dtypes(exclude=["number", "bool"]).columns)
        raise ValueError(
            f"the features must be numbers, but these columns of X are not: {names}. Encode them, "
            f"as with OneHotEncoder, or name them in nuisance_columns ({error})"
        ) from None


def _table(X: Any) -> Any:
    if isinstance(X := as_pandas(X), pd.DataFrame):
        return X
    if scipy.sparse.issparse(X):
        raise TypeError("X is sparse, but dense data is required. Use X.toarray()")
    table = np.array(X, dtype=object) if isinstance(X, list) else np.asarray(X)
    if table.ndim != 2:
        raise ValueError(f"X must be a table with rows and columns, but has shape {table.shape}")
    return table


def _take(table: Any, positions: Any) -> Any:
    return table.iloc[:, positions] if isinstance(table, pd.DataFrame) else table[:, positions]
