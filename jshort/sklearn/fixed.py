"""Estimators whose kernel, ridge and removal are given."""

import dataclasses
from typing import Any, Self

from jshort import _checks as check
from jshort.fitting import fitted, padded
from jshort.ridge.method import Method
from jshort.sklearn.arguments import make_kernel, splits_of
from jshort.sklearn.estimator import Classifier, KernelEstimator, Regressor
from jshort.solvers.data import Data
from jshort.sweeps.sweep import sweep


@dataclasses.dataclass(eq=False, repr=False)
class _Fixed(KernelEstimator):
    alpha: float = 1.0
    kernel: Any = "rbf"
    gamma: float | None = None
    keep: float = 0.0
    fit_intercept: bool = True
    nuisance_columns: Any = None
    _: dataclasses.KW_ONLY
    degree: int = 3
    coef0: float = 1.0
    solver: Any = None

    def _fit(self, X: Any, y: Any, sample_weight: Any, nuisance: Any, given: Any) -> dict[str, Any]:
        """Fit `model_`, and return the rows."""
        unless = None if check.fraction("keep", self.keep) == 1 else "keep=1"
        rows = self._rows(X, y, sample_weight, nuisance, given, unless)
        kernel = make_kernel(self, self.gamma, rows)
        data, ridge = Data.checked(**rows), check.positive("alpha", self.alpha)
        method = Method.checked(kernel, self.solver, self.fit_intercept, data)
        self.model_ = fitted(*padded(method, data), ridge, self.keep)
        return rows


class ShortedKernelRidge(Regressor, _Fixed):
    """Kernel ridge regression whose predictions do not follow a nuisance. It computes in float64.

    Args:
        alpha: The ridge. This, `kernel`, `gamma`, `degree` and `coef0` are as in `KernelRidge`.
        kernel: "rbf", "laplacian", "poly", "linear", "cosine", or one from `jshort.kernels`.
        keep: The share of the plain fit's training covariance with the nuisance to keep.
        nuisance_columns: Names or positions of columns of X that are the nuisance. They are not
            features, and may be absent at prediction.
        solver: One from `jshort.solvers`. The default is exact.

    Attributes:
        model_: The fitted `jshort.Model`.
    """

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, nuisance: Any = None, given: Any = None
    ) -> Self:
        """Fit, removing `nuisance` except for what `given` explains of it.

        In both, floats are numbers, and text, booleans and categoricals are groups.
        """
        with self._fitting():
            self._fit(X, y, sample_weight, nuisance, given)
        return self


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ShortedKernelRidgeClassifier(Classifier, _Fixed):
    """`ShortedKernelRidge` for two or more classes, with probabilities calibrated out of fold.

    Args:
        cv: The folds for calibration: a count, "loo", a splitter, or (train, test) pairs.
    """

    cv: Any = 5

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        nuisance: Any = None,
        given: Any = None,
        groups: Any = None,
    ) -> Self:
        """As `ShortedKernelRidge.fit`. `groups` keeps each subject's rows in one fold."""
        with self._fitting():
            rows = self._fit(X, y, sample_weight, nuisance, given)
            grid = sweep(
                self.model_.kernel,
                **rows,
                ridges=self.alpha,
                keeps=self.keep,
                cv=splits_of(self.cv, rows["x"], y, groups),
                intercept=self.fit_intercept,
                solver=self.solver,
            )
            self._calibrate(rows, grid, grid[0, 0, 0])
        return self
