"""Tune a model on all the rows of a table, and audit refits of it on rows held out from them."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from jshort._blocks import spread_rows
from jshort._progress import Progress
from jshort.sklearn import (
    Audit,
    BudgetWarning,
    ShortedKernelRidgeClassifierCV,
    ShortedKernelRidgeCV,
)
from jshort.sklearn.tuned import KEEPS
from jshort.solvers import Nystrom
from jshort.sweeps.folds import assign
from jshort.tables.encoding import Feature, encode, feature
from jshort.tables.model import TableModel
from jshort.tables.roles import Roles, Typed

FEWEST_ROWS, FEWEST_SUBJECTS, MOST_CLASSES = 12, 5, 100
MOST_EXACT = 5000
PILOT_ROWS = 20_000
"""A table of over twice this many rows chooses its kernel width on a sample of this size."""
Stage = Callable[[str], Progress]
"""Announces a piece of work, and gives the function that follows its progress."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    model: TableModel
    rows: int
    audits: dict[str, Audit]
    """"Before" and "After", or neither if too few rows could be held out."""
    notes: list[str]


def landmarks(rows: int) -> int | None:
    """None for the exact solver. A pass over the rows costs rows × landmarks², held in bounds."""
    if rows <= MOST_EXACT:
        return None
    return int(np.clip(round((8e10 / rows) ** 0.5, -2), 300, 1000))


def features_of(table: Typed) -> tuple[Feature, ...]:
    return tuple(feature(n, table.kinds[n], table.values.loc[:, n]) for n in table.features)


def fit(
    table: Typed, roles: Roles, max_leakage: float, missing: str | None, stage: Stage
) -> Outcome:
    """`table` holds the usable rows only, and has passed `check`."""
    rows, target, count = table.values, roles.target[0], landmarks(len(table.values))
    features = features_of(table)
    classes = table.kinds[target] == "categories"
    estimator = (ShortedKernelRidgeClassifierCV if classes else ShortedKernelRidgeCV)(
        max_leakage, solver=None if count is None else Nystrom(count)
    )
    data, widths = _Data(encode(features, rows), rows, roles), None
    if len(rows) > 2 * PILOT_ROWS:
        pilot = data.take(spread_rows(len(rows), PILOT_ROWS))
        widths = pilot.fit(estimator, stage(f"Choosing a kernel width on {PILOT_ROWS:,} rows"))
        estimator.set_params(gammas=[widths.gamma_])
    estimator = data.fit(estimator, stage(f"Tuning on all {len(rows):,} rows"))
    audits, notes = _audits(data, features, estimator, _plain_gamma(widths or estimator), stage)
    return Outcome(TableModel(target, features, estimator, missing), len(rows), audits, notes)


@dataclasses.dataclass(frozen=True)
class _Data:
    x: np.ndarray
    rows: pd.DataFrame
    roles: Roles

    def take(self, rows: np.ndarray) -> "_Data":
        return _Data(self.x[rows], self.rows.iloc[rows], self.roles)

    def arguments(self) -> dict[str, Any]:
        """What `fit` and `audit` both take."""
        rows, roles = self.rows, self.roles
        return {
            "X": self.x,
            "y": rows[roles.target[0]].to_numpy(),
            "nuisance": rows[[*roles.remove_group, *roles.remove_number]],
            "given": rows[list(roles.preserve)] if roles.preserve else None,
            "groups": rows[roles.subject[0]].to_numpy() if roles.subject else None,
        }

    def fit(self, like: Any, progress: Progress, weights: Any = None, **settings: Any) -> Any:
        estimator: Any = clone(like)
        estimator.set_params(progress=progress, **settings)
        # The report reads `within_budget_` instead, and of the saved model alone.
        with warnings.catch_warnings(action="ignore", category=BudgetWarning):
            estimator.fit(sample_weight=weights, **self.arguments())
        return estimator.set_params(progress=False)


def _audits(
    data: _Data, features: tuple[Feature, ...], tuned: Any, plain_gamma: float, stage: Stage
) -> tuple[dict[str, Audit], list[str]]:
    """Held-out rows get no weight, which keeps every shape, so that nothing compiles again."""
    subjects = data.arguments()["groups"]
    codes = None if subjects is None else pd.factorize(subjects, sort=True)[0]
    held = assign(len(data.x), 4, codes, seed=1) == 0
    if codes is not None and len(np.unique(codes[held])) < 3:
        return {}, ["No audit: a quarter of the rows holds fewer than three subjects."]
    # Nor may they shape the scaling, the imputation or the landmarks.
    refitted = [each.fitted(data.rows.loc[~held, each.name]) for each in features]
    data, solver = dataclasses.replace(data, x=encode(refitted, data.rows)), tuned.solver
    if solver is not None:
        solver = Nystrom(solver.points(data.x[~held]))
    settings = {
        "Before": {"gammas": [plain_gamma], "max_leakage": None, "keeps": np.ones_like(KEEPS)},
        "After": {"gammas": [tuned.gamma_]},
    }
    audits = {}
    for name, setting in settings.items():
        progress = stage(f"Auditing {name.lower()} removal, with {held.sum():,} rows held out")
        estimator = data.fit(tuned, progress, 1.0 * ~held, solver=solver, **setting)
        try:
            audits[name] = estimator.audit(**data.take(held).arguments())
        except ValueError as error:
            return {}, [f"No audit: {error}."]
    return audits, audits["After"].notes()


def _plain_gamma(tuned: Any) -> float:
    results = tuned.cv_results_
    return float(results["gamma"][np.where(results["keep"] == 1, results["loss"], np.inf).argmin()])


def check(table: Typed, roles: Roles) -> None:
    """Refuse a table that cannot be fitted."""
    rows, target = table.values, roles.target[0]
    distinct = dict(rows.nunique().items())
    if not table.features:
        raise ValueError("no column is left as a feature. `jshort columns` shows how each is read")
    if len(rows) < FEWEST_ROWS:
        raise ValueError(f"a fit needs {FEWEST_ROWS} usable rows, but there are {len(rows)}")
    for names in ([target], [*roles.remove_group, *roles.remove_number]):
        if names and all(distinct[name] < 2 for name in names):
            raise ValueError(f"column {names[0]!r} has the same value in every usable row")
    if table.kinds[target] == "categories" and distinct[target] > min(MOST_CLASSES, len(rows) / 2):
        raise ValueError(f"the target {target!r} has {distinct[target]:,} classes, too many to fit")
    for name in roles.remove_group:
        if distinct[name] > len(rows) / 2:
            raise ValueError(
                f"column {name!r} has {distinct[name]:,} groups in {len(rows):,} rows. "
                "If it holds measurements, use --remove-number"
            )
    for name in roles.subject:
        if distinct[name] < FEWEST_SUBJECTS:
            raise ValueError(
                f"a fit needs {FEWEST_SUBJECTS} subjects, but column {name!r} has {distinct[name]}"
            )
