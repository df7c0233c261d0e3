"""Estimators whose kernel, ridge and removal are given."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from jshort import _checks as check
from jshort.fitting import fitted, padded
from jshort.ridge.method import Method
from jshort.sklearn.arguments import make_kernel, swept
from jshort.sklearn.estimator import Classifier, KernelEstimator, Regressor
from jshort.sklearn.screening import fences, read_anew, screened
from jshort.solvers.data import Data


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
    cv: Any = 5
    cross_fit: bool = False
    robust: bool = False
    nuisance_kernel: Any = None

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
        """Fit, removing `nuisance` except for what `given` explains of it.

        In both, floats are numbers, and text, booleans and categoricals are groups. Where there
        are folds, `groups` keeps each subject's rows in one.
        """
        unless = None if check.fraction("keep", self.keep) == 1 else "keep=1"
        constant = isinstance(self.alpha, float) and self.alpha == np.inf
        ridge = 1.0 if constant else check.positive("alpha", self.alpha)
        folded = self.cross_fit or constant or isinstance(self, Classifier)
        with self._fitting():
            rows = read = self._rows(X, y, sample_weight, nuisance, given, unless, 1 + folded)
            self.far_rows_ = np.arange(0)
            if self.robust or folded:
                rows, self.far_rows_ = screened(read, self.robust)
            if self.nuisance_kernel is not None and rows["subspace"] is not None:
                rows = rows | {"subspace": read_anew(rows["subspace"], self.nuisance_kernel)}
            if folded:
                cv = self._splits(self.cv, rows, y, groups)
                grid = swept(self, rows, [self.gamma], ridge, self.keep, cv, groups)
                self._refit(rows, grid, grid.constant if constant else grid[0, 0, 0])
            else:
                data, kernel = Data.checked(**rows), make_kernel(self, self.gamma, rows)
                method = Method.checked(kernel, self.solver, self.fit_intercept, data)
                self.model_ = fitted(*padded(method, data), ridge, self.keep)
            self.fences_ = fences(self.model_, read, self.far_rows_)
        return self


class ShortedKernelRidge(Regressor, _Fixed):
    """Kernel ridge regression whose predictions do not follow a nuisance. It computes in float64.

    Args:
        alpha: The ridge. This, `kernel`, `gamma`, `degree` and `coef0` are as in `KernelRidge`.
            Infinity gives the constant model.
        kernel: "rbf", "laplacian", "poly", "linear", "cosine", or one from `jshort.kernels`.
        keep: The share of the plain fit's training covariance with the nuisance to keep.
        nuisance_columns: Names or positions of columns of X that are the nuisance. They are not
            features, and may be absent at prediction.
        solver: One from `jshort.solvers`. The default is exact.
        cv: The folds for `cross_fit`, and for a classifier's probabilities: a number of shuffled
            folds, "loo", a splitter, or (train, test) pairs.
        cross_fit: As in `jshort.sweep`.
        robust: Leave out the few rows that have a far value, such as a typo, in any column.
        nuisance_kernel: The `kernel` of `subspaces.covariates`, for a numeric nuisance.

    Attributes:
        model_: The fitted `jshort.Model`.
        far_rows_: With `robust`, the positions of the rows that were left out.
        fences_: None, or the least and the largest value that `predict` lets through in each
            feature. Only features that had far values are limited.
    """

    # A search's `groups` are for its own folds, unless they are asked for.
    __metadata_request__fit: ClassVar = {"groups": False}


class ShortedKernelRidgeClassifier(Classifier, _Fixed):
    """`ShortedKernelRidge` for two or more classes, with probabilities calibrated out of fold."""
