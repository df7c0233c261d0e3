"""`ShortedKernelRidge` beside scikit-learn's plain `KernelRidge`, on real tables."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from pydantic import PositiveFloat, PositiveInt
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from experiments import data
from experiments.common import Report, Settings
from experiments.speed import race

TEST = 500


class Config(Settings):
    tables: dict[str, list[PositiveInt]]
    """The numbers of training rows for each table."""
    alphas: list[PositiveFloat]
    predicted: list[PositiveInt]
    """Numbers of rows to predict, from a model of 2,000 rows of the first table."""


def fitted(ours: bool, alpha: float, train: data.Table, keep: float = 0.0) -> Any:
    if not ours:
        return lambda: KernelRidge(alpha=alpha, kernel="rbf").fit(train.x, train.y)
    from jshort.sklearn import ShortedKernelRidge

    race.start_jax(x64=False)
    model = ShortedKernelRidge(alpha, keep=keep, fit_intercept=False)
    return lambda: model.fit(train.x, train.y, nuisance=train.z)


def fitting(ours: bool, alpha: float, train: data.Table, x: np.ndarray) -> race.Job:
    fit = fitted(ours, alpha, train)
    return lambda: fit().predict(x)


def predicting(ours: bool, train: data.Table, x: np.ndarray) -> race.Job:
    return partial(fitted(ours, 1.0, train, keep=1.0)().predict, x)


def dense_shorted(alpha: float, train: data.Table, x: np.ndarray) -> np.ndarray:
    """The textbook solve with the shorted Gram matrix, which our answer must match."""
    z = pd.get_dummies(pd.DataFrame(train.z)).to_numpy(float)
    z, gram, cross = (
        scipy.linalg.orth(z - z.mean(axis=0), 1e-9),
        rbf_kernel(train.x),
        rbf_kernel(x, train.x),
    )
    removed = z @ np.linalg.solve(z.T @ gram @ z, z.T @ gram)
    seen = gram @ z
    gram -= seen @ (z.T @ removed)
    gram.flat[:: len(gram) + 1] += alpha
    coef = scipy.linalg.solve(gram, train.y, assume_a="pos", overwrite_a=True)
    return cross @ (coef - removed @ coef)


def run(config: Config) -> Report:
    lines, tables = [], {name: data.table(name) for name in config.tables}
    for name, sizes in config.tables.items():
        for rows, alpha in ((rows, alpha) for rows in sizes for alpha in config.alphas):
            train, test = tables[name].split(0, rows, TEST)
            ours, theirs = (
                race.lap(partial(fitting, o, alpha, train, test.x)) for o in (True, False)
            )
            error = race.difference(ours.answer, dense_shorted(alpha, train, test.x))
            lines.append(
                race.row(
                    f"{name}, {rows:,} rows, α={alpha:g}", "KernelRidge", ours, theirs, error, 1e-6
                )
            )
    ratios = pd.DataFrame(lines)[["first_ratio", "warm_ratio"]]
    lines.append({"case": "geometric mean", **np.exp(np.log(ratios).mean())})
    train, test = next(iter(tables.values())).split(0, 2000, max(config.predicted))
    for rows in config.predicted:
        x = np.resize(test.x, (rows, test.x.shape[1]))
        ours, theirs = (race.lap(partial(predicting, o, train, x)) for o in (True, False))
        error = race.difference(ours.answer, theirs.answer)
        lines.append(race.row(f"predict {rows:,} rows", "KernelRidge", ours, theirs, error, 1e-6))
    return Report(pd.DataFrame(lines))
