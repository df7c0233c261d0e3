"""Estimators whose kernel, ridge and removal are given."""

from typing import Any, Self

from jshort import _checks as check
from jshort.kernels.base import Kernel
from jshort.ridge.fitting import fit
from jshort.ridge.model import Model
from jshort.sklearn.predictors import Classifier, Predictor, Regressor
from jshort.sklearn.training import Training, make_kernel
from jshort.sweeps.sweep import sweep


class _Fixed(Predictor):
    def __init__(
        self,
        alpha: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | None = None,
        keep: float = 0.0,
        fit_intercept: bool = True,
        nuisance_columns: Any = None,
        *,
        degree: int = 3,
        coef0: float = 1.0,
        solver: Any = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.keep = keep
        self.fit_intercept = fit_intercept
        self.nuisance_columns = nuisance_columns
        self.degree = degree
        self.coef0 = coef0
        self.solver = solver

    def _needs_nuisance_unless(self) -> str | None:
        return None if check.fraction("keep", self.keep) == 1 else "keep=1"

    def _train(self, training: Training) -> Model:
        kernel = make_kernel(self.kernel, self.gamma, self.degree, self.coef0, training.x.shape[1])
        ridge = check.positive("alpha", self.alpha)
        arguments = training.arguments(self.solver, self.fit_intercept)
        return self._solve(training, kernel, ridge, arguments)

    def _solve(
        self, training: Training, kernel: Kernel, ridge: Any, arguments: dict[str, Any]
    ) -> Model:
        return fit(kernel, keep=self.keep, ridge=ridge, **arguments)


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
        return self._fit(self._train, X, y, sample_weight, nuisance, given, None)


class ShortedKernelRidgeClassifier(Classifier, _Fixed):
    """`ShortedKernelRidge` for two or more classes, with probabilities calibrated out of fold.

    Args:
        cv: The folds for calibration: a count, "loo", a splitter, or (train, test) pairs.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | None = None,
        keep: float = 0.0,
        fit_intercept: bool = True,
        nuisance_columns: Any = None,
        *,
        degree: int = 3,
        coef0: float = 1.0,
        solver: Any = None,
        cv: Any = 5,
    ) -> None:
        shared = alpha, kernel, gamma, keep, fit_intercept, nuisance_columns
        _Fixed.__init__(self, *shared, degree=degree, coef0=coef0, solver=solver)
        self.cv = cv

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
        return self._fit(self._train, X, y, sample_weight, nuisance, given, groups)

    def _solve(
        self, training: Training, kernel: Kernel, ridge: Any, arguments: dict[str, Any]
    ) -> Model:
        model, splits = super()._solve(training, kernel, ridge, arguments), training.splits(self.cv)
        grid = sweep(kernel, ridges=ridge, keeps=self.keep, cv=splits, **arguments)
        self._calibrate(training, grid, grid[0, 0, 0])
        return model
