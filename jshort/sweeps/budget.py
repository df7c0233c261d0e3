"""The rule for a leakage budget. Each array has an entry for every setting of a grid."""

from typing import Any

import numpy as np

from jshort import _checks as check


def within(leakage: Any, gap: Any, max_leakage: float | None, max_gap: float | None) -> Any:
    """Which settings meet both budgets. None sets no limit."""
    met = np.array(True)
    for name, values, most in ("max_leakage", leakage, max_leakage), ("max_gap", gap, max_gap):
        if most is not None:
            met = met & (values <= check.positive(name, most, zero=True))
    return met


def least(loss: Any, among: Any) -> Any:
    """The position of the least loss among some settings."""
    return np.unravel_index(np.nanargmin(np.where(among, loss, np.inf)), loss.shape)


def allowed_gap(max_leakage: float) -> float:
    """Two equal groups that are this many standard deviations apart use the whole budget."""
    return 2 * max_leakage**0.5


def choose(grid: Any, max_leakage: float | None) -> tuple[Any, bool]:
    """A grid's setting with the least loss within the budget, else the closest; and which it is."""
    if max_leakage is None:
        return grid[least(np.asarray(grid.loss), True)], True
    loss, leakage, forecast = map(np.asarray, (grid.loss, grid.levelled, grid.forecast))
    gap = 0 if grid.gap is None else np.asarray(grid.gap)
    if not (met := within(leakage, gap, max_leakage, allowed_gap(max_leakage))).any():
        # Among near ties the order is noise, and must not cost accuracy.
        excess = np.maximum(leakage, (gap / allowed_gap(1)) ** 2)
        return grid[least(loss, excess <= 1.2 * excess.min())], False
    # Spend no more of the budget than new rows are expected to leave. If sampling error alone
    # is forecast to take it all, stay near the least forecast.
    met &= forecast <= max(max_leakage, forecast[met].min() + max_leakage / 4)
    return grid[least(loss, met)], True


def shortfall(closest: Any, max_leakage: float) -> str:
    """What to tell someone whose budget no setting meets."""
    message = (
        f"no setting meets max_leakage={max_leakage:g}. Fitted the closest, whose held-out "
        f"leakage is {closest.leakage:.2g}"
    )
    if closest.gap is None:
        return message
    allowed = allowed_gap(max_leakage)
    return f"{message}, with a group {closest.gap:.2g} sd apart where {allowed:.2g} is allowed"
