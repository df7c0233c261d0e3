"""From scikit-learn's arguments to the core's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jshort import _checks as check
from jshort import kernels
from jshort.sweeps.grid import Grid
from jshort.sweeps.sweep import sweep

WITH_GAMMA = ("rbf", "laplacian", "poly", "polynomial")
WIDTHS = np.array([1 / 32, 1 / 8, 1 / 2, 2])
"""gamma, in units of one over the total variance of the features."""


def make_kernel(estimator: Any, gamma: Any, rows: dict) -> kernels.Kernel:
    """The kernel that `KernelRidge` means by this gamma and the estimator's other parameters."""
    name, degree, coef0 = estimator.kernel, estimator.degree, estimator.coef0
    if isinstance(name, kernels.Kernel):
        return name
    gamma = 1 / rows["x"].shape[1] if gamma is None else float(check.positive("gamma", gamma))
    match name:
        case "rbf":
            return kernels.RBF((2 * gamma) ** -0.5)
        case "laplacian":
            return kernels.Laplacian(1 / gamma)
        case "poly" | "polynomial":
            offset = float(check.positive("coef0", coef0, zero=True)) / gamma
            return gamma**degree * kernels.Polynomial(check.count("degree", degree), offset)
        case "linear":
            return kernels.Linear()
        case "cosine":
            return kernels.Cosine()
    raise ValueError(
        f"kernel must be 'rbf', 'laplacian', 'poly', 'linear', 'cosine' or one from "
        f"jshort.kernels; got {name!r}"
    )


def gammas_to_try(kernel: Any, name: str, given: Any, rows: dict) -> Sequence[float | None]:
    """Where the estimator's parameter of this name is `given`."""
    if not (isinstance(kernel, str) and kernel in WITH_GAMMA):
        return [None]
    if given is not None:
        return np.ravel(check.positive(name, given, (0, 1))).tolist()
    x, shares = rows["x"], rows["sample_weight"] / rows["sample_weight"].sum()
    centre = 0 if kernel.startswith("poly") else shares @ x
    power = 1 if kernel == "laplacian" else 2
    return (WIDTHS / (np.sum(shares @ np.abs(x - centre) ** power) or 1)).tolist()


def swept(
    estimator: Any, rows: dict, gammas: Sequence[Any], alphas: Any, keeps: Any, cv: Any, groups: Any
) -> Grid:
    """The `sweep` for these settings and the estimator's other parameters."""
    removing, single = rows["subspace"] is not None, isinstance(cv, list) and len(cv) == 1
    return sweep(
        [make_kernel(estimator, gamma, rows) for gamma in gammas],
        **rows,
        ridges=alphas,
        keeps=keeps if removing else 1.0,
        cv=cv,
        groups=groups,
        cross_fit=estimator.cross_fit and removing and not single,
        progress=getattr(estimator, "progress", False),
        intercept=estimator.fit_intercept,
        solver=estimator.solver,
    )
