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
from jshort.subspaces.reading import refuse_identifiers
from jshort.sweeps.folds import assign
from jshort.tables.encoding import Feature, encode, feature
from jshort.tables.model import TableModel
from jshort.tables.roles import ParsedTable, Roles

FEWEST_ROWS, FEWEST_SUBJECTS, MOST_CLASSES = 12, 5, 100
MOST_EXACT = 5000
PILOT_ROWS = 20_000
"""A table of over twice this many rows chooses its kernel width on a sample of this size."""
Stage = Callable[[str], Progress]
"""Announces a piece of work, and gives the function that follows its progress."""


@dataclasses.dataclass(frozen=True)
class AuditedModel:
    model: TableModel
    rows: int
    far: pd.DataFrame
    """Those among them that were left out for a far value."""
    audits: dict[str, Audit]
    """"Before" and "After", or neither if too few rows could be held out."""
    notes: list[str]


def landmarks(rows: int) -> int | None:
    """None for the exact solver. A pass over the rows costs rows × landmarks², held in bounds."""
    if rows <= MOST_EXACT:
        return None
    return int(np.clip(round((8e10 / rows) ** 0.5, -2), 300, 1000))


def features_of(table: ParsedTable) -> tuple[Feature, ...]:
    return tuple(feature(n, table.kinds[n], table.values.loc[:, n]) for n in table.features)


def fit(
    table: ParsedTable, roles: Roles, max_leakage: float, missing: str | None, stage: Stage
) -> AuditedModel:
    """`table` holds the usable rows only, and has passed `check`."""
    rows, target, count = table.values, roles.target[0], landmarks(len(table.values))
    features = features_of(table)
    classes = table.kinds[target] == "categories"
    estimator = (ShortedKernelRidgeClassifierCV if classes else ShortedKernelRidgeCV)(
        max_leakage, solver=None if count is None else Nystrom(count)
    )
    x, widths = encode(features, rows), None
    if len(rows) > 2 * PILOT_ROWS:
        pilot = spread_rows(len(rows), PILOT_ROWS)
        progress = stage(f"Choosing a kernel width on {PILOT_ROWS:,} rows")
        widths = _fitted(estimator, arguments(x[pilot], rows.iloc[pilot], roles), progress=progress)
        estimator.set_params(gammas=[widths.gamma_])
    progress = stage(f"Tuning on all {len(rows):,} rows")
    estimator = _fitted(estimator, arguments(x, rows, roles), progress=progress)
    model = TableModel(target, features, estimator, missing)
    audits, notes = _audits(model, rows, roles, _plain_gamma(widths or estimator), stage)
    return AuditedModel(model, len(rows), rows.iloc[estimator.far_rows_], audits, notes)


def arguments(x: np.ndarray, rows: pd.DataFrame, roles: Roles) -> dict[str, Any]:
    """What an estimator's `fit` and `audit` both take."""
    nuisance = [*roles.remove_group, *roles.remove_number]
    return {
        "X": x,
        "y": rows[roles.target[0]].to_numpy(),
        "nuisance": rows[nuisance] if nuisance else None,
        "given": rows[list(roles.preserve)] if roles.preserve else None,
    } | ({"groups": rows[roles.subject[0]].to_numpy()} if roles.subject else {})


def _fitted(like: Any, arguments: dict[str, Any], **settings: Any) -> Any:
    estimator: Any = clone(like)
    # The report reads `within_budget_` instead, and of the saved model alone.
    with warnings.catch_warnings(action="ignore", category=BudgetWarning):
        return estimator.set_params(**settings).fit(**arguments).set_params(progress=False)


def _audits(
    model: TableModel, rows: pd.DataFrame, roles: Roles, plain_gamma: float, stage: Stage
) -> tuple[dict[str, Audit], list[str]]:
    """Held-out rows get no weight, which keeps every shape, so that nothing compiles again."""
    subjects = (
        pd.factorize(rows[roles.subject[0]].to_numpy(), sort=True)[0] if roles.subject else None
    )
    held, tuned = assign(len(rows), 4, subjects, seed=1) == 0, model.estimator
    if subjects is not None and len(np.unique(subjects[held])) < 3:
        return {}, ["No audit: a quarter of the rows holds fewer than three subjects."]
    # Nor may they shape the scaling, the imputation or the landmarks.
    x = encode([each.fitted(rows.loc[~held, each.name]) for each in model.features], rows)
    solver = tuned.solver and Nystrom(tuned.solver.points(x[~held]))
    training = arguments(x, rows, roles) | {"sample_weight": 1.0 * ~held}
    settings = {
        "Before": {"gammas": [plain_gamma], "max_leakage": None, "keeps": np.ones_like(KEEPS)},
        "After": {"gammas": [tuned.gamma_]},
    }
    audits = {}
    for name, setting in settings.items():
        progress = stage(f"Auditing {name.lower()} removal, with {held.sum():,} rows held out")
        estimator = _fitted(tuned, training, solver=solver, progress=progress, **setting)
        try:
            unseen = arguments(x[held], rows.loc[held], roles)
            audits[name] = estimator.audit(**unseen, max_leakage=tuned.max_leakage)
        except ValueError as error:
            return {}, [f"No audit: {error}."]
    before, after = (audit.preserved["target"] for audit in audits.values())
    audits["After"] = dataclasses.replace(audits["After"], cost=(before, after))
    return audits, audits["After"].notes()


def _plain_gamma(tuned: Any) -> float:
    results = tuned.cv_results_
    return float(results["gamma"][np.where(results["keep"] == 1, results["loss"], np.inf).argmin()])


def check(table: ParsedTable, roles: Roles) -> None:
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
        column, most = f"column {name!r}", len(rows) / 2
        refuse_identifiers(column, distinct[name], len(rows), most, "use --remove-number")
    for name in roles.subject:
        if distinct[name] < FEWEST_SUBJECTS:
            raise ValueError(
                f"a fit needs {FEWEST_SUBJECTS} subjects, but column {name!r} has {distinct[name]}"
            )
