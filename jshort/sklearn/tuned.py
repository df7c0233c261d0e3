"""Estimators that choose their kernel width, ridge and removal to meet a leakage budget."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np

from jshort import _checks as check
from jshort.sklearn.arguments import gammas_to_try, make_kernel, splits_of
from jshort.sklearn.estimator import Classifier, KernelEstimator, Regressor
from jshort.sweeps.budget import choose, shortfall
from jshort.sweeps.sweep import sweep

ALPHAS = np.logspace(-2, 3, 11)
KEEPS = np.linspace(0, 1, 41) ** 2
"""Closest together near 0, where budgets are met."""


class BudgetWarning(UserWarning):
    """No setting met the leakage budget, so the one that leaks least was fitted."""


@dataclasses.dataclass(eq=False, repr=False)
class _Tuned(KernelEstimator):
    max_leakage: float | None = 0.01
    _: dataclasses.KW_ONLY
    alphas: Any = None
    kernel: Any = "rbf"
    gammas: Any = None
    keeps: Any = None
    cv: Any = 5
    cross_fit: bool = True
    fit_intercept: bool = True
    nuisance_columns: Any = None
    degree: int = 3
    coef0: float = 1.0
    solver: Any = None
    progress: Any = False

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
        """Tune and fit. `groups` keeps each subject's rows in one fold.

        In `nuisance` and `given`, floats are numbers, and text, booleans and categoricals are
        groups. What `given` explains of the nuisance is neither removed nor counted as leakage.
        """
        if self.max_leakage is not None:
            check.fraction("max_leakage", self.max_leakage)
        with self._fitting():
            unless = None if self.max_leakage is None else "max_leakage=None"
            rows = self._rows(X, y, sample_weight, nuisance, given, unless)
            self._tune(rows, splits_of(self.cv, rows["x"], y, groups))
        return self

    def _tune(self, rows: dict[str, Any], splits: Any) -> None:
        gammas = gammas_to_try(self.kernel, "gammas", self.gammas, rows)
        removing = rows["subspace"] is not None
        grid = sweep(
            [make_kernel(self, gamma, rows) for gamma in gammas],
            **rows,
            ridges=ALPHAS if self.alphas is None else check.positive("alphas", self.alphas, (0, 1)),
            keeps=(KEEPS if self.keeps is None else self.keeps) if removing else 1.0,
            cv=splits,
            cross_fit=self.cross_fit and removing and len(splits) > 1,
            progress=self.progress,
            intercept=self.fit_intercept,
            solver=self.solver,
        )
        grid = dataclasses.replace(grid, leakage=grid.levelled)
        best, self.within_budget_ = choose(grid, self.max_leakage)
        if self.max_leakage is not None and not self.within_budget_:
            warnings.warn(shortfall(best, self.max_leakage), BudgetWarning, stacklevel=3)
        self.gamma_, self.alpha_, self.keep_ = gammas[best.position[0]], best.ridge, best.keep
        self.loss_, self.leakage_, self.gap_ = best.loss, best.leakage, best.gap
        table = grid.table().rename(columns={"kernel": "gamma", "ridge": "alpha"})
        table["gamma"] = np.array(gammas, float)[table["gamma"]]
        self.cv_results_ = {name: column.to_numpy() for name, column in table.items()}
        self._calibrate(rows, grid, best)
        self.model_ = grid.refit(best)


class ShortedKernelRidgeCV(Regressor, _Tuned):
    """Shorted kernel ridge with the least held-out error whose held-out leakage is in budget.

    Predict with this estimator itself. Cross-fitting moves its model beyond the
    `ShortedKernelRidge` of the same setting, which may leak more than the budget.

    Args:
        max_leakage: The most adjusted R² on the nuisance. No group of 30 rows or more may differ
            from the rest by over 2√max_leakage standard deviations, either. If no setting meets
            both, the closest is fitted with a `BudgetWarning`. None tunes for error alone.
        alphas: Eleven from 0.01 to 1,000 by default.
        gammas: Four by default, scaled to the spread of the features.
        keeps: 41 from 0 to 1 by default.
        cv: A number of shuffled folds, "loo", a splitter, or (train, test) pairs.
        cross_fit: As in `jshort.sweep`.
        progress: As in `jshort.sweep`.

    Attributes:
        alpha_, gamma_, keep_: The chosen setting.
        loss_, leakage_, gap_: Its held-out mean squared error, leakage and worst group gap. The
            leakage is a `Grid`'s `levelled`.
        within_budget_: Whether it met the budget.
        cv_results_: Columns with the same for every setting, ready for `pandas.DataFrame`.
    """


class ShortedKernelRidgeClassifierCV(Classifier, _Tuned):
    """`ShortedKernelRidgeCV` for two or more classes, with probabilities calibrated out of fold.

    Error and leakage are those of the scores, which are regressions on one-hot classes.
    """
