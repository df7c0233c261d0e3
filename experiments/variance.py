"""A Monte Carlo check of the variance bound at every step of a path."""

from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

import jshort
from experiments.common import Report, Settings
from jshort import kernels, subspaces


class Config(Settings):
    seed: NonNegativeInt
    rows: PositiveInt
    draws: Annotated[int, Field(gt=1)]
    noise: PositiveFloat
    lengthscale: PositiveFloat
    ridge: PositiveFloat
    rank: PositiveInt
    strength: Annotated[float, Field(gt=0, le=1)]
    steps: PositiveInt


def run(config: Config) -> Report:
    rng = np.random.default_rng(config.seed)
    x = rng.uniform(-1, 1, (config.rows, 2))
    truth = np.sin(3 * x[:, 0]) + x[:, 1]
    # The bound needs effects that do not depend on the targets, so they come from x alone.
    subspace = subspaces.principal(config.rank)
    effects = np.tile(config.strength * np.eye(config.rank), (config.steps, 1, 1))

    def follow(y: np.ndarray) -> jshort.Path:
        kernel = kernels.RBF(config.lengthscale)
        return jshort.prepare(kernel, x, y, subspace, config.ridge).path(effects)

    # Each draw is an output, so all share one factorisation.
    noisy = follow(truth[:, None] + rng.normal(0, config.noise, (config.rows, config.draws)))
    clean = follow(truth)
    expected = np.asarray(clean.predict(x))
    squares = np.mean((np.asarray(noisy.predict(x)) - expected[..., None]) ** 2, axis=1)
    bound = clean.variance_bound(config.noise**2)
    table = pd.DataFrame(
        {
            "step": np.arange(config.steps + 1),
            "effective_dimension": np.asarray(clean.effective_dimension()),
            "variance": squares.mean(axis=1),
            "standard_error": squares.std(axis=1, ddof=1) / np.sqrt(config.draws),
            "tight": np.asarray(bound.tight),
            "simple": np.asarray(bound.simple),
            "squared_bias": np.mean((expected - truth) ** 2, axis=1),
        }
    )
    return Report(table, draw(table))


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    variance, bias = figure.subplots(1, 2)
    variance.plot(table.step, table.simple, "C1--", label="Simple bound, σ² tr S / n")
    variance.plot(table.step, table.tight, "C0", label="Tight bound, σ² tr S² / n")
    variance.errorbar(
        table.step, table.variance, 2 * table.standard_error, fmt="k.", label="Measured ± 2 s.e."
    )
    variance.legend(frameon=False, loc="lower left")
    bias.plot(table.step, table.squared_bias, "k.-")
    for ax, title in ((variance, "Variance of the fitted values"), (bias, "Squared bias")):
        ax.set(xlabel="Step", ylim=(0, None))
        ax.set_title(title, loc="left")
        ax.locator_params("x", integer=True)
        ax.spines[["top", "right"]].set_visible(False)
    return figure
