"""Learning the ridge and the lengthscale, beside a grid search on the same validation rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from experiments import data
from experiments.common import Report, Settings
from experiments.speed import race

SIDE = 20


class Config(Settings):
    tables: list[str]
    train: PositiveInt
    steps: PositiveInt


def rows(name: str, train: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training rows, then equal halves for validation and test, with the target centred."""
    first, rest = data.table(name).split(0, train, 2 * train)
    halves = [(rest.x[i::2], rest.y[i::2] - first.y.mean()) for i in (0, 1)]
    return [(first.x, first.y - first.y.mean()), *halves]


def errors(predict: Callable, *sets: tuple[np.ndarray, np.ndarray]) -> list[float]:
    return [np.mean((np.asarray(predict(x)) - y) ** 2) for x, y in sets]


def with_jshort(config: Config, train: tuple, validation: tuple, test: tuple) -> race.Job:
    import optax

    from jshort import kernels, learn

    race.start_jax()
    options = {"train": ("ridge", "kernel"), "steps": config.steps, "intercept": False}
    options |= {"optimizer": optax.lbfgs(), "pool": False}
    run = partial(learn, kernels.RBF(train[0].shape[1] ** 0.5), *train, None, validation, **options)
    return lambda: errors(run().model.predict, validation, test)


def with_grid(config: Config, train: tuple, validation: tuple, test: tuple) -> race.Job:
    """All the ridges of a lengthscale share one eigendecomposition: far faster than 400 fits."""
    from sklearn.metrics.pairwise import rbf_kernel

    (x, y), ridges = train, np.logspace(-4, 2, SIDE)

    def search(gamma: float) -> tuple[float, float, np.ndarray]:
        values, vectors = np.linalg.eigh(rbf_kernel(x, gamma=gamma))
        coef = vectors @ ((y @ vectors)[:, None] / (values[:, None] + ridges))
        misses = rbf_kernel(validation[0], x, gamma) @ coef - validation[1][:, None]
        losses = np.mean(misses**2, axis=0)
        return losses.min(), gamma, coef[:, losses.argmin()]

    def job() -> list[float]:
        _, gamma, coef = min(map(search, np.logspace(-3, 1, SIDE) / x.shape[1]))
        return errors(lambda new: rbf_kernel(new, x, gamma) @ coef, validation, test)

    return job


def run(config: Config) -> Report:
    """The differences are by how much our error exceeds the grid's."""
    lines = []
    for name in config.tables:
        sets = rows(name, config.train)
        ours, theirs = (race.lap(partial(side, config, *sets)) for side in (with_jshort, with_grid))
        validation, test = ours.answer / theirs.answer - 1
        line = race.row(name, f"{SIDE}×{SIDE} grid", ours, theirs, validation, np.inf)
        lines.append(line | {"test_difference": test})
    return Report(pd.DataFrame(lines))
