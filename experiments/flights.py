"""Arrival delays that follow the carrier no more than a budget allows, on all the flights."""

from typing import Annotated

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, solvers, subspaces
from jshort.diagnostics.leakage import MEASURABLE


class Config(Settings):
    seed: NonNegativeInt
    test: PositiveInt
    validation: PositiveInt
    landmarks: PositiveInt
    lengthscales: Annotated[list[PositiveFloat], Field(min_length=1)]
    ridges: Annotated[list[PositiveFloat], Field(min_length=1)]
    keeps: Annotated[int, Field(ge=2)]
    max_leakage: PositiveFloat


@jax.enable_x64(True)
def run(config: Config) -> Report:
    table = data.table("flights")
    known, test = table.split(config.seed, len(table.y) - config.test, config.test)
    validation, train = np.split(np.arange(len(known.y)), [config.validation])
    rows = known.x, known.y, subspaces.groups(known.z)
    solver = solvers.Nystrom(config.landmarks, jax.random.key(config.seed))
    settings = config.ridges, np.linspace(0, 1, config.keeps), [(train, validation)]
    candidates = [kernels.RBF(lengthscale) for lengthscale in config.lengthscales]
    grids = {
        "Nyström": jshort.sweep(candidates, *rows, *settings, solver=solver),
        "linear": jshort.sweep(kernels.Linear(), *rows, *settings),
    }

    scores, gaps = [], {}
    for label, results in grids.items():
        for name, setting in _choices(results, config.max_leakage).items():
            predictions = np.asarray(results.refit(setting).predict(test.x))
            gaps[label, name] = carrier_gaps(predictions, test.z)
            scores.append(
                {
                    "kernel": label,
                    "model": name,
                    "lengthscale": getattr(setting.kernel, "lengthscale", None),
                    "ridge": setting.ridge,
                    "keep": setting.keep,
                    "validation_leakage": setting.leakage,
                    "rmse": np.sqrt(np.mean((predictions - test.y) ** 2)),
                    "leakage": float(jshort.leakage(predictions, test.z)),
                    "worst_gap": gaps[label, name].abs().max(),
                    "worst_carrier": gaps[label, name].abs().idxmax(),
                }
            )
    figure = draw(grids, pd.DataFrame(gaps)["Nyström"], config)
    return Report(pd.DataFrame(scores), figure)


def _choices(grid: jshort.Grid, max_leakage: float) -> dict[str, jshort.Setting]:
    """Each model gets the kernel and ridge that suit it best on the validation rows."""
    loss, keeps = np.asarray(grid.loss), np.asarray(grid.keeps)
    return {
        "plain": grid.least(np.where(keeps == 1, loss, np.inf)),
        "budgeted": grid.best(max_leakage, max_gap=1),
        "shorted": grid.least(np.where(keeps == 0, loss, np.inf)),
    }


def carrier_gaps(predictions: np.ndarray, carriers: np.ndarray) -> pd.Series:
    """Each measurable carrier's mean prediction less that of the rest, in standard deviations."""
    names, counts = np.unique(carriers, return_counts=True)
    gaps = {
        name: predictions[carriers == name].mean() - predictions[carriers != name].mean()
        for name in names[counts >= MEASURABLE]
    }
    return pd.Series(gaps) / predictions.std()


def draw(grids: dict[str, jshort.Grid], gaps: pd.DataFrame, config: Config) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    for (label, grid), style in zip(grids.items(), ("k.-", "k:"), strict=True):
        front = pd.DataFrame(grid.pareto())
        left.plot(front.leakage, front.loss**0.5, style, label=label)
    left.axvline(config.max_leakage, color="C1", label="budget")
    left.set(xlabel="Leakage (adjusted R²)", ylabel="Root mean squared error (minutes)")
    left.locator_params(axis="x", nbins=4)
    left.set_title("Best settings on the validation rows", loc="left")
    gaps.sort_values("plain").plot.bar(ax=right, rot=0, width=0.8)
    right.set(xlabel="Carrier", ylabel="Gap to the rest (standard deviations)")
    right.set_title("Nyström predictions on the test rows", loc="left")
    for ax in (left, right):
        ax.legend(frameon=False)
        ax.spines[["top", "right"]].set_visible(False)
    return figure
