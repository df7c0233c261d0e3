"""From scikit-learn's arguments to the core's."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jshort import _checks as check
from jshort import kernels, solvers
from jshort._blocks import bucket, padded_range
from jshort.subspaces.base import Subspace
from jshort.sweeps.folds import make_splits

WITH_GAMMA = ("rbf", "laplacian", "poly", "polynomial")
WIDTHS = np.array([1 / 32, 1 / 8, 1 / 2, 2])
"""gamma, in units of one over the total variance of the features."""
MOST_PADDED = 20_000
"""Past this many rows compilation is a small part of a fit, and padding might cross a limit."""


def make_kernel(name: Any, gamma: Any, degree: Any, coef0: Any, features: int) -> kernels.Kernel:
    """The kernel that `KernelRidge` means by these arguments."""
    if isinstance(name, kernels.Kernel):
        return name
    gamma = 1 / features if gamma is None else float(check.positive("gamma", gamma))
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


@dataclasses.dataclass(frozen=True)
class Training:
    """The rows of one fit."""

    x: np.ndarray
    y: np.ndarray
    subspace: Subspace | None
    weights: np.ndarray
    labels: Any
    """`y` as it was given, for a splitter that stratifies."""
    groups: Any

    def arguments(self, solver: Any, intercept: bool) -> dict[str, Any]:
        """For `fit` or `sweep`, padded with rows of zero weight.

        The folds of an outer search differ by a row or two, and would each compile otherwise.
        """
        n = len(self.x)
        if isinstance(solver, solvers.Nystrom):
            solver.validate(self.x)
            solver = solvers.Nystrom(solver.points(self.x))
        rows, real = padded_range(0, n if n > MOST_PADDED else bucket(n, 256), n)
        return {
            "x": self.x[rows],
            "y": self.y[rows],
            "subspace": None if self.subspace is None else self.subspace.take(rows),
            "sample_weight": self.weights[rows] * real,
            "solver": solver,
            "intercept": intercept,
        }

    def gammas(self, kernel: Any, name: str, given: Any) -> Sequence[float | None]:
        """Those to try, where the estimator's parameter of this name is `given`."""
        if not (isinstance(kernel, str) and kernel in WITH_GAMMA):
            return [None]
        if given is not None:
            return np.ravel(check.positive(name, given, (0, 1))).tolist()
        shares = self.weights / self.weights.sum()
        centre = 0 if kernel.startswith("poly") else shares @ self.x
        power = 1 if kernel == "laplacian" else 2
        return (WIDTHS / (np.sum(shares @ np.abs(self.x - centre) ** power) or 1)).tolist()

    def splits(self, cv: Any) -> Any:
        if hasattr(cv, "split") and not isinstance(cv, str):
            grouped = {} if self.groups is None else {"groups": self.groups}
            cv = cv.split(self.x, self.labels, **grouped)
        return make_splits(5 if cv is None else cv, len(self.x), self.groups)
