"""Estimators that choose their kernel width, ridge and removal to meet a leakage budget."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np

from jshort import _checks as check
from jshort.sklearn.arguments import gammas_to_try, swept
from jshort.sklearn.estimator import Classifier, KernelEstimator, Regressor
from jshort.sklearn.report import Audit
from jshort.sklearn.screening import CURVES, curved_leakage, fences, read_anew, screened
from jshort.sklearn.verdict import UNMEASURABLE
from jshort.subspaces.nuisance import Covariates
from jshort.subspaces.reading import factorize
from jshort.sweeps import budget
from jshort.sweeps.folds import repeated
from jshort.sweeps.grid import Grid, Setting

ALPHAS = np.logspace(-2, 3, 11)
"""For rows whose mean weight is 1."""
KEEPS = np.linspace(0, 1, 101) ** 2
"""Closest together near 0, where budgets are met."""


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
    robust: bool = True
    nuisance_kernel: Any = "auto"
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
            read = self._rows(X, y, sample_weight, nuisance, given, unless)
            rows, self.far_rows_ = screened(read, self.robust)
            gammas = gammas_to_try(self.kernel, "gammas", self.gammas, rows)
            grid, best = self._search(rows, gammas, self._splits(self.cv, rows, y, groups), groups)
            self._record(grid, best, gammas)
            self._refit(rows, grid, best)
            self.fences_ = fences(self.model_, read, self.far_rows_)
        return self

    @property
    def best_params_(self) -> dict[str, Any]:
        """Those of the `ShortedKernelRidge`, or its classifier, that fits this very model."""
        shared = "kernel degree coef0 fit_intercept nuisance_columns solver cv cross_fit robust"
        chosen = {"alpha": self.alpha_, "gamma": self.gamma_, "keep": self.keep_}
        chosen["nuisance_kernel"] = getattr(self, "nuisance_kernel_", None)
        return {name: getattr(self, name) for name in shared.split()} | chosen

    def _search(self, rows: dict, gammas: Any, cv: Any, groups: Any) -> tuple[Grid, Setting]:
        """Sweep, and again with curves of a numeric nuisance for as long as those leak."""
        linear, weights = rows["subspace"], rows["sample_weight"]
        alphas = ALPHAS * weights[weights > 0].mean()
        alphas = alphas if self.alphas is None else check.positive("alphas", self.alphas, (0, 1))
        keeps, kernels = KEEPS if self.keeps is None else self.keeps, [self.nuisance_kernel]
        if self.nuisance_kernel == "auto":
            numeric = linear is not None and any(isinstance(p, Covariates) for p in linear.parts)
            kernels = [None, *CURVES] if numeric and self.max_leakage is not None else [None]
        while True:
            self.nuisance_kernel_ = kernels.pop(0)
            removed = rows | {"subspace": linear and read_anew(linear, self.nuisance_kernel_)}
            grid = swept(self, removed, gammas, alphas, keeps, cv, groups)
            best, self.within_budget_ = budget.choose(grid, self.max_leakage)
            done = not kernels or best.ridge == np.inf
            if done or not self._is_curved(*grid.held_out(best), rows, groups):
                return grid, best

    def _is_curved(self, tested: np.ndarray, scores: np.ndarray, rows: dict, groups: Any) -> bool:
        subspace, weights = rows["subspace"].take(tested), rows["sample_weight"][tested]
        subjects = repeated(tested if groups is None else factorize("groups", groups)[0][tested])
        return curved_leakage(scores, subspace, subjects, weights) > (self.max_leakage or 0)

    def _record(self, grid: Grid, best: Setting, gammas: Any) -> None:
        if self.max_leakage is not None:
            if best.ridge < np.inf and not np.any(np.asarray(grid.forecast)):
                self.within_budget_ = False
                warnings.warn(UNMEASURABLE, budget.BudgetWarning, stacklevel=3)
            elif best.ridge == np.inf or not self.within_budget_:
                budget.warn(grid, best, self.max_leakage, stacklevel=3)
        self.gamma_, self.alpha_, self.keep_ = gammas[best.position[0]], best.ridge, best.keep
        self.loss_, self.leakage_, self.gap_ = best.loss, best.leakage, best.gap
        baseline, least = grid.constant.loss, grid.best().loss
        self.cost_ = tuple(1 - loss / baseline if baseline else 0.0 for loss in (least, best.loss))
        table = grid.table().rename(columns={"kernel": "gamma", "ridge": "alpha"})
        table["gamma"] = np.array(gammas, float)[table["gamma"]]
        self.cv_results_ = {name: column.to_numpy() for name, column in table.items()}

    def _audit(self, values: np.ndarray, X: Any, nuisance: Any, **options: Any) -> Audit:
        if self.max_leakage is None:
            return super()._audit(values, X, nuisance, **options)
        found = super()._audit(values, X, nuisance, **{"max_leakage": self.max_leakage} | options)
        return dataclasses.replace(found, cost=found.cost or getattr(self, "cost_", None))


class ShortedKernelRidgeCV(Regressor, _Tuned):
    """Shorted kernel ridge with the least held-out error whose leakage is within a budget.

    Arguments that are not listed here are those of `ShortedKernelRidge`.

    Args:
        max_leakage: The most leakage to expect on new rows, by the rule of `Grid.best`. If the rows
            cannot show that any setting meets it, the closest is fitted with a `BudgetWarning`. If
            every setting is plainly over it, the constant is. None tunes for error alone.
        alphas: By default eleven, from 0.01 to 1,000 times the mean weight of a row.
        gammas: Four by default, scaled to the spread of the features.
        keeps: 101 from 0 to 1 by default.
        nuisance_kernel: "auto" removes a numeric nuisance's square, and then other curves of it,
            if held-out predictions follow them.
        progress: As in `jshort.sweep`.

    Attributes:
        alpha_, gamma_, keep_, nuisance_kernel_: The chosen setting. `alpha_` is infinite for the
            constant model.
        loss_, leakage_, gap_: Its held-out mean squared error, the leakage to expect on new rows,
            and its worst group gap.
        within_budget_: Whether the rows show that it meets the budget.
        cost_: The held-out R² on the target of the best setting, and of the chosen one.
        far_rows_: The positions of the rows that were left out for a far value.
        fences_: As in `ShortedKernelRidge`.
        cv_results_: Columns for every setting, ready for `pandas.DataFrame`.
    """


class ShortedKernelRidgeClassifierCV(Classifier, _Tuned):
    """`ShortedKernelRidgeCV` for two or more classes, with probabilities calibrated out of fold.

    Error and leakage are those of the scores, which are regressions on one-hot classes.
    """
