"""The paper's Figure 6.1: a tilted decision boundary turns upright as u is shorted."""

from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

import jshort
from experiments.common import Report, Settings
from jshort import kernels, subspaces


class Config(Settings):
    seed: NonNegativeInt
    rows: PositiveInt
    tilt: PositiveFloat
    strength: Annotated[float, Field(gt=0, lt=1)]
    ridge: PositiveFloat
    steps: Annotated[list[NonNegativeInt], Field(min_length=1)]


def sample(config: Config) -> tuple[np.ndarray, np.ndarray]:
    """Points (s, u) in the square, labelled by the sign of s + tilt·u."""
    x = np.random.default_rng(config.seed).uniform(-1, 1, (config.rows, 2))
    return x, np.sign(x @ [1, config.tilt])


def run(config: Config) -> Report:
    x, y = sample(config)
    nuisance = subspaces.directions([[0.0], [1.0]])
    # The paper calls its estimator affine, but its kernel has no constant.
    problem = jshort.prepare(kernels.Linear(), x, y, nuisance, config.ridge, intercept=False)
    path = problem.path(np.full((max(*config.steps, 1), 1, 1), config.strength))
    models = {str(step): path.model(step) for step in config.steps} | {"∞": problem.keep(0)}
    rows = []
    for step, model in models.items():
        s, u = np.asarray(model.weights)
        accuracy = np.mean(np.sign(np.asarray(model.predict(x))) == y)
        rows.append((step, s, u, np.degrees(np.arctan2(u, s)), accuracy))
    table = pd.DataFrame(rows, columns=["step", "weight_s", "weight_u", "degrees", "accuracy"])
    return Report(table, draw(table, x, y))


def draw(table: pd.DataFrame, x: np.ndarray, y: np.ndarray) -> Figure:
    figure = Figure(figsize=(6, 4.4), layout="constrained")
    ax = figure.subplots()
    ax.plot(*x[y > 0].T, "o", color="0.45", markersize=4, label="y = +1")
    ax.plot(*x[y < 0].T, "o", color="0.45", markersize=4, fillstyle="none", label="y = −1")
    colours = colormaps["plasma"](np.linspace(0.8, 0, len(table)))
    for row, colour in zip(table.itertuples(), colours, strict=True):
        along = (-row.weight_u, row.weight_s)
        ax.axline((0, 0), along, color=colour, linewidth=2, label=f"n = {row.step}")
    ax.set(xlim=(-1, 1), ylim=(-1, 1), xlabel="Signal s", ylabel="Nuisance u", aspect="equal")
    ax.locator_params(nbins=4)
    ax.set_title("The boundary turns upright as u is shorted", loc="left")
    figure.legend(loc="outside right center", frameon=False)
    return figure
