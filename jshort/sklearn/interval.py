"""A confidence interval for the share of variance that a regression explains."""

import math

import scipy.special
from scipy.optimize import brentq

CONFIDENCE = 0.95
HIGHEST = 1 - 1e-4
"""Shares above this count as 1, where the noncentrality is infinite."""


def interval(r2: float, rank: float, freedom: float, outputs: int) -> tuple[float, float]:
    """The shares under which the noncentral F distribution finds this R² unsurprising.

    Args:
        r2: Unadjusted, and the largest among `outputs` outputs, which lowers the lower end.
        rank: The degrees of freedom of the regressors.
        freedom: Those of the values, before the regression.
    """
    if not rank:
        return 0.0, 1.0
    left, tail = freedom - rank, (1 - CONFIDENCE) / 2
    statistic = r2 / max(1 - r2, 1e-9) * left / rank

    def share_at(quantile: float) -> float:
        def excess(share: float) -> float:
            noncentrality = freedom * share / (1 - share)
            below = scipy.special.ncfdtr(rank, left, noncentrality, statistic)
            # SciPy gives NaN far out in a tail, where the side of the mean is all that matters.
            if math.isnan(below):
                below = float(rank * statistic > rank + noncentrality)
            return below - quantile

        if excess(0) <= 0:
            return 0.0
        if excess(HIGHEST) >= 0:
            return 1.0
        return brentq(excess, 0, HIGHEST, full_output=True)[0]

    # Removal can leave an R² far below chance, which is luck and not evidence of a tighter bound.
    return share_at(1 - tail / outputs), max(share_at(tail), 3 / (freedom + 3))
