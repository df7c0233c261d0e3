"""What is done to real rows before their leakage is removed or measured."""

import contextlib
from typing import Any

import jax
import numpy as np

from jshort import _checks as check
from jshort import kernels
from jshort._blocks import bucket, pad
from jshort._jax import program
from jshort.diagnostics.evidence import Evidence
from jshort.diagnostics.far import far_rows
from jshort.diagnostics.leakage import NuisanceBasis
from jshort.ridge.model import Model
from jshort.solvers.data import Data
from jshort.subspaces.base import Subspace, Union
from jshort.subspaces.curves import curves
from jshort.subspaces.nuisance import Covariates, Groups, Nuisance, nuisances, throughout
from jshort.subspaces.reading import covariates
from jshort.sweeps.folds import original_rows

CURVES = kernels.Polynomial(2), kernels.Polynomial(2) + kernels.RBF(1.0)
"""Kernels on a numeric nuisance: its square, and then any gentle curve as well."""


def far_in(subspace: Subspace | None, *tables: np.ndarray) -> np.ndarray:
    """Which rows have a far value in the tables, or in a numeric nuisance or `given`."""
    parts = throughout(subspace)
    numbers = [np.asarray(part.data) for part in parts if isinstance(part, Covariates)]
    groups = [np.asarray(part.data) for part in parts if isinstance(part, Groups)]
    return far_rows([*tables, *numbers], groups)


def screened(rows: dict[str, Any], robust: bool) -> tuple[dict[str, Any], np.ndarray]:
    """With copies merged and, if `robust`, no weight on far rows; and the positions of those."""
    data, subspace = Data.checked(**rows), rows["subspace"]
    owners = original_rows(data)
    weights, far = np.bincount(owners, data.weights, len(data)), np.zeros(len(data), bool)
    if robust:
        counted = data.take(np.flatnonzero(weights))
        far[weights > 0] = far_in(counted.subspace, np.asarray(counted.x), np.asarray(counted.y))
    data = data.replace(weights=weights * ~far).without_weightless()
    subspace = subspace and with_curves(data.subspace, None)
    kept = {"x": data.x, "y": data.y, "subspace": subspace, "sample_weight": data.weights}
    return kept, np.flatnonzero(far[owners])


def fences(model: Model, rows: dict[str, Any], far: np.ndarray) -> np.ndarray | None:
    """The least and the largest value to let through in each feature of a new row, (2, d).

    Far values may recur, as a code for "this much or more" does, and the fit has seen none. So
    their columns are fenced, unless the `far` rows themselves are predicted better without.
    """
    if not len(far):
        return None
    x, y = rows["x"][far], rows["y"][far]
    fitted = np.delete(rows["x"], far, axis=0)[np.delete(rows["sample_weight"], far) > 0]
    low, high = fitted.min(axis=0), fitted.max(axis=0)
    out = np.stack([x.min(axis=0) < 2 * low - high, x.max(axis=0) > 2 * high - low])
    limits = np.where(out, [low, high], [[-np.inf], [np.inf]])
    with np.errstate(over="ignore"), contextlib.suppress(check.NumericalError):
        free, fenced = (
            np.sum((np.asarray(model.predict(a)) - y) ** 2) for a in (x, x.clip(*limits))
        )
        if free <= fenced:
            return None
    return limits


def with_curves(subspace: Subspace, kernel: kernels.Kernel | None) -> Subspace:
    """Its numbers read anew, with this kernel and on the scale of the rows that are left."""

    def anew(part: Nuisance) -> Subspace:
        given = part.given and with_curves(part.given, None)
        if isinstance(part, Covariates):
            return covariates(part.data, given, kernel, outputs=part.outputs)
        return part.conditioned(given)

    return Union(tuple(part for each in nuisances(subspace) for part in anew(each).parts))


def curved_leakage(
    values: np.ndarray, subspace: Subspace, subjects: Any, weights: Any = None
) -> float:
    """The leakage that held-out values prove of the nuisance's curves, beyond the linear one."""
    numbers = [np.asarray(part.data) for part in subspace.parts if isinstance(part, Covariates)]
    columns = np.hstack([np.zeros((len(values), 0)), *(curves(z, CURVES[-1]) for z in numbers)])
    if not columns.size:
        return 0.0
    linear = Union(tuple(part.conditioned(None) for part in throughout(subspace))).unnamed()
    # Tables of near sizes share a compilation.
    n, weights = len(values), np.ones(len(values)) if weights is None else weights
    rows = pad(np.arange(n), bucket(n, 256))
    curved = covariates(np.pad(columns, ((0, 0), (0, -columns.shape[1] % 8))), linear).take(rows)
    padded = None if subjects is None else subjects[rows], pad(weights, len(rows), zeros=True)
    with jax.enable_x64(True):
        return float(_proven(values.reshape(n, -1)[rows], curved, *padded))


@program()
def _proven(values: Any, subspace: Subspace, subjects: Any, weights: Any) -> Any:
    basis = NuisanceBasis.of(subspace, len(values), values.dtype, weights)
    return Evidence.of_columns(basis, values, subjects).bounds()[0].max() * (basis.chance < 0.5)
