"""How far float32 fits are from float64 ones, over ridge and rows, and where they are refused."""

import contextlib
import itertools
from typing import Literal

import jax
import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, solvers, subspaces

KEEPS = {"plain": 1.0, "shorted": 0.0}


class Config(Settings):
    seed: NonNegativeInt
    tables: list[Literal["diamonds", "plane", "sites"]]
    rows: list[PositiveInt]
    test: PositiveInt
    ridges: list[PositiveFloat]


def run(config: Config) -> Report:
    records = []
    for name, rows in itertools.product(config.tables, config.rows):
        whole = source(name, max(config.rows) + config.test, config.seed)
        train, test = whole.split(config.seed, rows, config.test)
        for ridge in config.ridges:
            narrow, wide = (predictions(train, test.x, ridge, t) for t in (np.float32, np.float64))
            for fit in KEEPS:
                errors = np.abs(narrow.get(fit, np.nan) - wide.get(fit, np.nan)) / train.y.std()
                records.append(
                    {
                        "table": name,
                        "rows": rows,
                        "ridge": ridge,
                        "fit": fit,
                        "float32_refused": fit not in narrow,
                        "float64_refused": fit not in wide,
                        "rms_error": np.sqrt(np.mean(errors**2)),
                        "worst_error": np.max(errors),
                    }
                )
    return Report(pd.DataFrame(records))


def source(name: str, rows: int, seed: int) -> data.Table:
    """Two features with a numeric nuisance, eight with 40 sites, or a public table."""
    rng = np.random.default_rng(seed)
    if name == "plane":
        x = rng.normal(size=(rows, 2))
        z = x[:, 0] + rng.normal(size=rows)
    elif name == "sites":
        site = rng.integers(40, size=rows)
        x, z = rng.normal(size=(rows, 8)) + 0.5 * rng.normal(size=(40, 8))[site], site.astype(str)
    else:
        return data.table(name)
    return data.Table(x, x[:, 0] + np.sin(2 * x[:, 1]) + 0.3 * rng.normal(size=rows), z)


def predictions(
    train: data.Table, new: np.ndarray, ridge: float, dtype: type
) -> dict[str, np.ndarray]:
    """By fit, leaving out those that are refused."""
    kernel = kernels.RBF(train.x.shape[1] ** 0.5)
    subspace = (subspaces.covariates if train.z.dtype == float else subspaces.groups)(train.z)
    x, y, found = train.x.astype(dtype), train.y.astype(dtype), {}
    with jax.enable_x64(dtype == np.float64), contextlib.suppress(jshort.NumericalError):
        # Named, because the default solver would start from a float32 factor in float64 too.
        problem = jshort.prepare(kernel, x, y, subspace, ridge, solver=solvers.Cholesky())
        for fit, keep in KEEPS.items():
            found[fit] = np.asarray(problem.keep(keep).predict(new), float)
    return found
