"""The one rule for a leakage budget."""

import warnings
from typing import Any

import numpy as np

from jshort import _checks as check

TOLERATED = 2
"""How many budgets the forecast may reach."""
NEAR = 1.25
"""Among settings this near the closest, the order is noise, and must not cost accuracy."""


class BudgetWarning(UserWarning):
    """No model that predicts better than a constant could be shown to meet the leakage budget."""


def allowed_gap(max_leakage: float) -> float:
    """Two equal groups that are this many standard deviations apart use the whole budget."""
    return 2 * max_leakage**0.5


def least(loss: Any, among: Any) -> Any:
    """The position of the least loss among some settings."""
    return np.unravel_index(np.nanargmin(np.where(among, loss, np.inf)), loss.shape)


def useful(grid: Any) -> np.ndarray:
    """Which settings predict better than the constant, by more than rounding."""
    return np.asarray(grid.loss) < (1 - 1e-4) * grid.constant.loss


def choose(grid: Any, max_leakage: float | None, max_gap: float | None = None) -> tuple[Any, bool]:
    """The setting to fit, and whether it is within the budget.

    It has the least loss of those within it. If there are none, it is the closest of those that
    the rows leave in doubt, and that explain more of the target than they leak. If there are none
    of those either, it is the constant.
    """
    loss, allowed, used = np.asarray(grid.loss), useful(grid), np.zeros(grid.loss.shape)
    if max_gap is not None:
        allowed &= np.asarray(grid.gap) <= check.positive("max_gap", max_gap, zero=True)
    if max_leakage is not None:
        budget = float(check.fraction("max_leakage", max_leakage))
        allowed &= np.asarray(grid.proven) <= budget
        # Noise dilutes an R². A model that is mostly noise can lose to the constant once refitted.
        allowed &= loss < grid.constant.loss - np.asarray(grid.variance) / 2
        used = np.maximum(np.asarray(grid.leakage), np.asarray(grid.forecast) / TOLERATED)
        if grid.gap is not None and max_gap is None:
            used = np.maximum(used, (np.asarray(grid.gap) / allowed_gap(1)) ** 2)
    if (within := allowed & (used <= (max_leakage or 0))).any():
        return grid[least(loss, within)], True
    if allowed.any():
        allowed &= loss < (1 - np.asarray(grid.leakage)) * grid.constant.loss
    if not allowed.any():
        return grid.constant, True
    return grid[least(loss, allowed & (used <= NEAR * used[allowed].min()))], False


def warn(grid: Any, chosen: Any, max_leakage: Any, stacklevel: int) -> None:
    """Say why `choose` gave the closest setting or the constant, if the budget is the cause."""
    message = f"no setting meets max_leakage={max_leakage:g}"
    if chosen.ridge < np.inf:
        forecast = float(np.asarray(grid.forecast)[chosen.position])
        message += (
            f" on the evidence of these rows. Took the closest, whose leakage on new rows should "
            f"be about {chosen.leakage:.2g}, and may be {forecast:.2g}"
        )
        if chosen.gap is not None and chosen.gap > (allowed := allowed_gap(max_leakage)):
            message += f", with a group {chosen.gap:.2g} sd apart where {allowed:.2g} is allowed"
        message += ". More rows, fewer groups or a larger budget would settle it"
    elif useful(grid).any():
        message += " and predicts better than a constant. Took the constant"
    else:
        return
    warnings.warn(message, BudgetWarning, stacklevel=stacklevel + 1)
