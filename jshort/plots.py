"""Pictures of paths and sweeps. Each draws on the axes given, or on new ones, and returns them."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort.diagnostics.leakage import leakage
from jshort.operators.recursion import Trajectory
from jshort.ridge.path import Path
from jshort.sweeps.grid import Grid

__all__ = ["contributions", "energy", "path", "tradeoff"]


def path(
    path: Path, x: ArrayLike, y: ArrayLike, z: Any, axes: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """Mean squared error, leak and effective dimension by step, on three axes.

    Pass held-out rows: on the training rows the leak falls by construction. `z` is read as
    `jshort.leakage` reads it. Paths that are drawn on the same axes get different colours.
    """
    if axes is not None and np.shape(np.asarray(axes)) != (3,):
        raise ValueError("axes must be three axes: for error, leak and effective dimension")
    predictions, targets = np.asarray(path.predict(x)), np.asarray(check.rows("y", y, (1, 2)))
    if targets.shape != predictions.shape[1:]:
        raise ValueError(f"y must have shape {predictions.shape[1:]}, but has {targets.shape}")
    curves = {
        "Mean squared error": [np.mean((step - targets) ** 2) for step in predictions],
        "Leak (adjusted R²)": [leakage(step, z) for step in predictions],
        "Effective dimension": path.effective_dimension(),
    }
    if axes is None:
        axes = tuple(plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")[1])
    for ax, (name, values) in zip(axes, curves.items(), strict=True):
        ax.plot(np.asarray(values), marker=".")
        _label(ax, name)
    return axes


def energy(trajectory: Trajectory, task: ArrayLike, ax: Axes | None = None) -> Axes:
    """The task energy tr(B Rₙ) as a line, and what each step removed as bars."""
    left = np.asarray(trajectory.energy(task))
    ax = _or_new(ax)
    ax.plot(left, "k.-", label="Left after the step")
    ax.bar(np.arange(1, len(left)), -np.diff(left), label="Removed by the step")
    ax.legend(frameon=False)
    _label(ax, "Task energy")
    return ax


def contributions(
    path: Path, x: ArrayLike, ax: Axes | None = None, *, output: int | None = None
) -> Axes:
    """How far each step raised (red) or lowered (blue) the prediction for each row of `x`.

    Rows are sorted by their total change. With several outputs, `output` says which to draw.
    """
    moves = np.atleast_3d(np.asarray(path.contributions(x)))
    steps, rows, outputs = moves.shape
    if output not in range(outputs) and not (output is None and outputs == 1):
        raise ValueError(f"output must be from 0 to {outputs - 1}, got {output}")
    moves = moves[:, :, output or 0]
    ax = _or_new(ax)
    image = ax.imshow(
        moves.T[np.argsort(moves.sum(axis=0))],
        cmap="RdBu_r",
        norm=CenteredNorm(),
        aspect="auto",
        origin="lower",
        interpolation="nearest",
        extent=(0.5, steps + 0.5, 0, rows),
    )
    ax.figure.colorbar(image, ax=ax, label="Change in the prediction")
    ax.set(ylabel="Rows, by total change", yticks=[])
    _label(ax, "What each step moved" + ("" if output is None else f", output {output}"))
    return ax


def _or_new(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(5.5, 3.6), layout="constrained")[1] if ax is None else ax


def _label(ax: Axes, title: str) -> None:
    ax.set_title(title, loc="left")
    ax.set_xlabel("Step")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)


def tradeoff(results: Any, chosen: Any = None, ax: Axes | None = None) -> Axes:
    """Every setting by its held-out leakage and loss, with the Pareto front.

    Pass a sweep's `Grid` and a `Setting`, or a tuned estimator alone.
    """
    if isinstance(results, Grid):
        table, star = results.table(), chosen and (chosen.leakage, chosen.loss)
    else:
        table, star = pd.DataFrame(results.cv_results_), (results.leakage_, results.loss_)
    if "leakage" not in table:
        raise ValueError("there is no trade-off to draw, since no leakage was measured")
    ax, front = _or_new(ax), table.query("pareto").sort_values("leakage")
    ax.plot(table["leakage"], table["loss"], ".", color="0.8", label="settings")
    ax.plot(front["leakage"], front["loss"], ".-", label="Pareto front")
    if star:
        ax.plot(*star, "k*", markersize=14, label="chosen")
    # Most of a grid is far from the front, and the budgets that matter are small.
    low, high = front["loss"].min(), max(front["loss"].max(), star[1] if star else 0)
    margin = max(high - low, 0.1 * high)
    ax.set_xscale("symlog", linthresh=1e-3)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlim=(-2e-4, 1), ylim=(low - 0.1 * margin, high + 0.5 * margin))
    ax.set(xlabel="Leakage to expect on new rows (R²)", ylabel="Held-out mean squared error")
    ax.legend(frameon=False)
    return ax
