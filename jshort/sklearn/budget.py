"""Choose a setting under a leakage budget."""

import numpy as np

from jshort.sweeps.grid import Grid, Setting


def allowed_gap(max_leakage: float) -> float:
    """Two equal groups that are this many standard deviations apart use the whole budget."""
    return 2 * max_leakage**0.5


def choose(grid: Grid, max_leakage: float | None) -> tuple[Setting, bool]:
    """The setting with the least loss within the budget, else the closest; and which it is."""
    if max_leakage is None:
        return grid.best(), True
    gap = 0 if grid.gap is None else np.asarray(grid.gap)
    excess = np.maximum(np.asarray(grid.levelled), gap**2 / 4)
    if not (within := excess <= max_leakage).any():
        # Among near ties the order is noise, and must not cost accuracy.
        near = excess <= 1.2 * excess.min()
        return grid.least(np.where(near, np.asarray(grid.loss), np.inf)), False
    # Spend no more of the budget than new rows are expected to leave. If sampling error alone
    # is forecast to take it all, stay near the least forecast.
    forecast = np.asarray(grid.forecast)
    within &= forecast <= max(max_leakage, forecast[within].min() + max_leakage / 4)
    return grid.least(np.where(within, np.asarray(grid.loss), np.inf)), True


def shortfall(closest: Setting, max_leakage: float) -> str:
    """What to tell someone whose budget no setting meets."""
    message = (
        f"no setting meets max_leakage={max_leakage:g}. Fitted the closest, whose held-out "
        f"leakage is {closest.leakage:.2g}"
    )
    if closest.gap is None:
        return message
    allowed = allowed_gap(max_leakage)
    return f"{message}, with a group {closest.gap:.2g} sd apart where {allowed:.2g} is allowed"
