"""What a path, a default `learn` and a step that refactorises cost, in plain Cholesky fits."""

from functools import partial

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from experiments.common import Report, Settings
from experiments.speed import race
from experiments.speed.learning import LENGTHSCALE, problem

PAIRS = 100


class Config(Settings):
    rows: PositiveInt
    learning_steps: PositiveInt
    path_steps: PositiveInt


def contender(config: Config, work: str, steps: int) -> race.Job:
    import jshort
    from jshort import kernels, solvers, subspaces

    race.start_jax()
    x, y, z, *validation = problem(config.rows)
    data = kernels.RBF(LENGTHSCALE), x, y, subspaces.covariates(z)
    solver, effects = solvers.Cholesky(), np.tile(0.1 * np.eye(2), (steps, 1, 1))
    pairs = subspaces.pairs(x[:PAIRS], np.c_[x[-PAIRS:, :2], x[:PAIRS, 2:]])
    train = ("strengths", "ridge", "kernel")
    return {
        "fit": lambda: jshort.fit(*data, solver=solver).predict(validation[0]),
        "path": lambda: jshort.prepare(*data, solver=solver).path(effects).predict(validation[0]),
        "learn": lambda: (
            jshort.learn(*data, validation, 1.0, train, steps, solver=solver, pool=False).losses
        ),
        "default": lambda: jshort.learn(*data, validation).loss,
        "pairs": lambda: jshort.learn(*data[:3], pairs).loss,
        "both": lambda: jshort.learn(*data[:3], pairs, validation).loss,
    }[work]


def run(config: Config) -> Report:
    def seconds(work: str, steps: int = 1) -> float:
        return race.lap(partial(contender, config, work, steps)).warm

    steps = config.learning_steps
    times = {
        "one fit": seconds("fit"),
        f"a path of {config.path_steps} steps": seconds("path", config.path_steps),
        "the default learn, with validation rows": seconds("default"),
        f"the default learn, with {PAIRS} pairs": seconds("pairs"),
        "the default learn, with both": seconds("both"),
        "one step that refactorises": (seconds("learn", 1 + steps) - seconds("learn")) / steps,
    }
    table = pd.DataFrame({"work": list(times), "warm_s": list(times.values())})
    return Report(table.assign(fits=table.warm_s / times["one fit"]))
