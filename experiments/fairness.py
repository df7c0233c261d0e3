"""Held-out error against leakage on public tables, for jshort and four peers tuned alike."""

import warnings
from collections.abc import Callable, Iterator
from typing import Annotated

import jax
import numpy as np
import pandas as pd
import scipy.linalg
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy.linalg import lapack
from sklearn.metrics.pairwise import rbf_kernel

import jshort
from experiments import data
from experiments.common import Report, Settings
from experiments.data import Table
from jshort.sklearn import BudgetWarning, ShortedKernelRidgeCV
from jshort.sklearn.arguments import WIDTHS
from jshort.sklearn.tuned import ALPHAS
from jshort.sweeps.folds import make_splits

Splits = list[tuple[np.ndarray, np.ndarray]]
Erasure = Callable[[Table, Table], tuple[np.ndarray, np.ndarray]]
Result = tuple[str, float, bool, np.ndarray]
"""A method, a budget, whether cross-validation found it met, and predictions for the test rows."""


class Config(Settings):
    tables: list[str]
    seeds: list[NonNegativeInt]
    train: PositiveInt
    test: PositiveInt
    budgets: list[Annotated[float, Field(gt=0, lt=1)]]


def run(config: Config) -> Report:
    # No leakage exceeds 1, so that budget tunes for error alone.
    budgets, rows = [*config.budgets, 1.0], []
    for name in config.tables:
        table = data.table(name)
        for seed in config.seeds:
            train, test = table.split(seed, min(config.train, len(table.y) // 2), config.test)
            with jax.enable_x64(True):
                for method, budget, met, predictions in compare(train, test, budgets):
                    error = np.mean((predictions - test.y) ** 2) / test.y.var()
                    leakage = float(jshort.leakage(predictions, test.z))
                    rows.append((name, method, budget, met, error, leakage))
    columns = ["table", "method", "budget", "met", "error", "leakage"]
    grouped = pd.DataFrame(rows, columns=columns).groupby(columns[:3], sort=False)
    summary = grouped.agg(
        met=("met", "sum"),
        error=("error", "mean"),
        error_se=("error", "sem"),
        leakage=("leakage", "mean"),
        worst_leakage=("leakage", "max"),
    ).reset_index()
    summary["jshort_error"] = pd.concat(map(matched, dict(list(summary.groupby("table"))).values()))
    return Report(summary, draw(summary))


def compare(train: Table, test: Table, budgets: list[float]) -> Iterator[Result]:
    """Every method, on the folds and the grids that `ShortedKernelRidgeCV` uses by default."""
    splits, gammas = list(make_splits(5, len(train.y), None)), WIDTHS / train.x.var(axis=0).sum()
    yield from shorted(train, test, budgets)
    for methods, erase in PEERS.items():
        yield from peer(methods, erase, train, test, splits, gammas, budgets)


def shorted(train: Table, test: Table, budgets: list[float]) -> Iterator[Result]:
    for budget in budgets:
        with warnings.catch_warnings(action="ignore", category=BudgetWarning):
            model = ShortedKernelRidgeCV(budget).fit(train.x, train.y, nuisance=train.z)
        yield "jshort", budget, model.within_budget_, model.predict(test.x)


def peer(
    methods: tuple[str, ...],
    erase: Erasure,
    train: Table,
    test: Table,
    splits: Splits,
    gammas: np.ndarray,
    budgets: list[float],
) -> Iterator[Result]:
    """Ridge on erased features. A second method, if named, fits the residualised target.

    Each takes the least out-of-fold error within the budget, or else the least leakage. As for
    jshort, that is measured without the folds' means.
    """

    def predict(fitted: Table, new: Table) -> np.ndarray:
        (x, x_new), z = erase(fitted, new), columns(fitted.z, fitted.z)
        z = z - z.mean(axis=0)
        y = np.column_stack([fitted.y, fitted.y - z @ np.linalg.lstsq(z, fitted.y)[0]])
        return np.hstack([ridge(x, y, x_new, gamma, ALPHAS) for gamma in gammas])

    predictions = predict(train, test)
    held_out = np.empty((len(train.y), *predictions.shape[1:]))
    levels = np.empty(len(train.y))
    for inside, outside in splits:
        held_out[outside] = predict(take(train, inside), take(train, outside))
        levels[outside] = train.y[inside].mean()
    for i, method in enumerate(methods):
        loss = np.mean((held_out[..., i] - train.y[:, None]) ** 2, axis=0)
        leakage = np.array([jshort.leakage(p - levels, train.z) for p in held_out[..., i].T])
        for budget in budgets:
            within = leakage <= budget
            best = np.argmin(np.where(within, loss, np.inf) if within.any() else leakage)
            yield method, budget, bool(within.any()), predictions[:, best, i]


def unchanged(fitted: Table, new: Table) -> tuple[np.ndarray, np.ndarray]:
    return fitted.x, new.x


def leace(fitted: Table, new: Table) -> tuple[np.ndarray, np.ndarray]:
    import torch
    from concept_erasure import LeaceEraser

    x, z = torch.tensor(fitted.x), torch.tensor(columns(fitted.z, fitted.z))
    eraser = LeaceEraser.fit(x, z)
    return eraser(x).numpy(), eraser(torch.tensor(new.x)).numpy()


def correlation_remover(fitted: Table, new: Table) -> tuple[np.ndarray, np.ndarray]:
    """The only method here that reads the nuisance of the rows that it predicts."""
    from fairlearn.preprocessing import CorrelationRemover

    both = [np.hstack([rows.x, columns(rows.z, fitted.z)]) for rows in (fitted, new)]
    sensitive = list(range(fitted.x.shape[1], both[0].shape[1]))
    remover = CorrelationRemover(sensitive_feature_ids=sensitive).fit(both[0])
    return remover.transform(both[0]), remover.transform(both[1])


PEERS: dict[tuple[str, ...], Erasure] = {
    ("Plain ridge", "Residualised target"): unchanged,
    ("LEACE",): leace,
    ("CorrelationRemover",): correlation_remover,
}


def take(table: Table, rows: np.ndarray) -> Table:
    return Table(table.x[rows], table.y[rows], table.z[rows])


def columns(z: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Numbers in units of their spread, or indicators of the groups in `seen` after the first."""
    if z.dtype.kind == "f":
        return z[:, None] / seen.std()
    return (z[:, None] == np.unique(seen)[1:]).astype(float)


def ridge(
    x: np.ndarray, y: np.ndarray, x_new: np.ndarray, gamma: float, alphas: np.ndarray
) -> np.ndarray:
    """Exact RBF ridge with a free intercept, (rows, alphas, outputs), without jshort.

    All alphas share one reduction K = QTQᵀ to tridiagonal form, a third of the cost of `eigh`.
    """
    work = 64 * len(x)
    packed, diagonal, beside, tau, _ = lapack.dsytrd(rbf_kernel(x, gamma=gamma), 1, work)

    def rotate(transpose: str, b: np.ndarray) -> np.ndarray:
        return np.vstack(
            [b[:1], lapack.dormqr("L", transpose, packed[1:, :-1], tau, b[1:], work)[0]]
        )

    right, coefs, intercepts = rotate("T", np.column_stack([np.ones(len(x)), y])), [], []
    for alpha in alphas:
        solved = scipy.linalg.solveh_banded([np.r_[0, beside], diagonal + alpha], right)
        sums = right[:, 0] @ solved
        intercepts.append(sums[1:] / sums[0])
        coefs.append(solved[:, 1:] - solved[:, :1] * intercepts[-1])
    fits = rbf_kernel(x_new, x, gamma=gamma) @ rotate("N", np.hstack(coefs))
    return fits.reshape(len(x_new), len(alphas), -1) + np.array(intercepts)


def matched(table: pd.DataFrame) -> pd.Series:
    """jshort's error at each row's leakage, along its curve. NaN if it never leaks so little."""
    curve = table[table.method == "jshort"].sort_values("leakage")
    errors = np.interp(table.leakage, curve.leakage, curve.error.cummin(), left=np.nan)
    return pd.Series(errors, table.index)


def draw(summary: pd.DataFrame) -> Figure:
    tables = summary.groupby("table", sort=False)
    figure = Figure(figsize=(2.5 * len(tables), 3.4), layout="constrained")
    axes = figure.subplots(1, len(tables), squeeze=False)[0]
    for ax, (name, table) in zip(axes, tables, strict=True):
        styles = ["k.-", "C7s:", "C0^:", "C1v:", "C2D:"]
        for style, (method, curve) in zip(styles, table.groupby("method", sort=False), strict=True):
            ax.plot(curve.leakage, curve.error, style, label=method, fillstyle="none")
        ax.set(xlabel="Leakage on new rows", xlim=(0, None))
        ax.set_title(name, loc="left")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Squared error / variance")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=5, frameon=False)
    return figure
