"""Covariance shorting against greedy shorting, on public tables with a named nuisance."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.metrics import r2_score

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, subspaces

COVARIANCE, THRESHOLD = "covariance", "validated threshold"
FEATURES, NUISANCE = "greedy on features", "greedy on nuisance"
STYLES = {
    COVARIANCE: {"color": "C0"},
    FEATURES: {"color": "C0", "linestyle": "", "marker": "o", "markersize": 4, "fillstyle": "none"},
    NUISANCE: {"color": "C1", "marker": "."},
    THRESHOLD: {"color": "k", "linestyle": "", "marker": "*", "markersize": 10},
}


class Config(Settings):
    tables: Annotated[list[Literal[*data.COLUMNS]], Field(min_length=1)]
    seeds: PositiveInt
    train: PositiveInt
    validation: PositiveInt
    test: PositiveInt
    ridge: PositiveFloat
    rank: PositiveInt


def run(config: Config) -> Report:
    rows = []
    for name in config.tables:
        table = data.table(name)
        choices = {"linear": kernels.Linear(), "RBF": kernels.RBF(table.x.shape[1] ** 0.5)}
        for (label, kernel), seed in itertools.product(choices.items(), range(config.seeds)):
            rows += [(name, label, *row) for row in _score(config, table, kernel, seed)]
    keys = ["table", "kernel", "method", "step"]
    scores = pd.DataFrame(rows, columns=[*keys, "removed", "r2", "leak"])
    means = scores.groupby(keys, sort=False).mean().reset_index().drop(columns="step")
    return Report(means, draw(means))


def _score(config: Config, table: data.Table, kernel: kernels.Kernel, seed: int) -> Iterator[tuple]:
    """(method, step, directions removed, test R², test leak) on one split."""
    train, rest = table.split(seed, config.train, config.validation + config.test)
    x, y, z = (column[config.validation :] for column in (rest.x, rest.y, rest.z))

    def scores(predictions: np.ndarray) -> tuple[float, float]:
        return r2_score(y, np.asarray(predictions)), float(jshort.leakage(predictions, z))

    leading = subspaces.principal(config.rank)
    problem = jshort.prepare(kernel, train.x, train.y, leading, config.ridge)
    covariance = problem.covariance()
    chosen = jshort.choose_threshold(
        problem, (rest.x[: config.validation], rest.y[: config.validation])
    )
    projectors = [jshort.spectral_projector(covariance, t) for t in chosen.thresholds[1:]]
    paths = {
        COVARIANCE: problem.path(np.stack(projectors)),
        FEATURES: problem.path(jshort.greedy(covariance, config.rank).effects),
        NUISANCE: _greedy_on_nuisance(kernel, train, np.unique(table.z), config.ridge),
    }
    for method, path in paths.items():
        for step, predictions in enumerate(np.asarray(path.predict(x))):
            yield method, step, step, *scores(predictions)
    yield THRESHOLD, 0, int(np.argmin(chosen.losses)), *scores(chosen.model.predict(x))


def _greedy_on_nuisance(
    kernel: kernels.Kernel, train: data.Table, levels: np.ndarray, ridge: float
) -> jshort.Path:
    """Greedy steps for B = CCᵀ with C = Cov(φ, z), until no energy is left.

    B lives in the nuisance's subspace, so that subspace's coordinates hold it exactly.
    """
    grouped = train.z.dtype.kind == "U"
    z = (train.z[:, None] == levels).astype(float) if grouped else train.z[:, None]
    problem = jshort.prepare(kernel, train.x, train.y, subspaces.covariates(z), ridge)
    cross = np.asarray(problem.coordinates(train.x)).T @ (z - z.mean(axis=0)) / len(z)
    steps = len(levels) - 1 if grouped else 1
    return problem.path(jshort.greedy(cross @ cross.T, steps).effects)


def draw(table: pd.DataFrame) -> Figure:
    panels = table.groupby(["table", "kernel"], sort=False)
    figure = Figure(figsize=(max(7, 2.2 * len(panels)), 4.8), layout="constrained")
    axes = figure.subplots(2, len(panels), sharex="col", sharey="row")
    for (top, bottom), ((name, kernel), panel) in zip(axes.T, panels, strict=True):
        for method, rows in panel.groupby("method", sort=False):
            top.plot(rows.removed, rows.r2, label=method, **STYLES[method])
            bottom.plot(rows.removed, rows.leak, **STYLES[method])
        top.set_title(f"{name}, {kernel}", loc="left")
        bottom.set_xlabel("Directions removed")
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="0.92")
    axes[0, 0].set_ylabel("Test R² (higher is better)")
    axes[1, 0].set_ylabel("Test leak (lower is better)")
    handles, labels = axes[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    return figure
