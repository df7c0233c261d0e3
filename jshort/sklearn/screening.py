"""What is done to real rows before their leakage is removed or measured."""

import contextlib
import re
from typing import Any

import jax
import numpy as np

from jshort import _checks as check
from jshort import kernels
from jshort._blocks import bucket, pad
from jshort._jax import program
from jshort.diagnostics.evidence import Evidence
from jshort.diagnostics.far import far_codes, far_rows, foretold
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


def far_in(subspace: Subspace, *tables: np.ndarray) -> np.ndarray:
    """Which rows have a far value in a numeric nuisance or `given`, or in the tables."""
    numbers = [np.asarray(p.data) for p in throughout(subspace) if isinstance(p, Covariates)]
    far = np.zeros(len(nuisances(subspace)[0].data), bool)
    for table in *numbers, *tables:
        far |= far_rows(table, _groups_in(subspace))
    return far


def _groups_in(subspace: Subspace) -> list[np.ndarray]:
    return [np.asarray(part.data) for part in throughout(subspace) if isinstance(part, Groups)]


def _far_targets(data: Data) -> np.ndarray:
    """Those that no feature foretells, and any number of codes such as −999."""
    x, y = np.asarray(data.x), np.asarray(data.y).reshape(len(data), -1)
    far = far_rows(y, _groups_in(data.subspace))
    far &= not foretold(far, x)
    for column in y.T:
        nines = [code for code in far_codes(column) if re.fullmatch(r"-?9{2,}\.(0|9+)", str(code))]
        far |= np.isin(column, nines)
    return far


def screened(rows: dict[str, Any], robust: bool) -> tuple[dict[str, Any], np.ndarray]:
    """With copies merged and, if `robust`, no weight on far rows; and the positions of those."""
    data = Data.checked(**rows)
    owners = original_rows(data)
    weights, far = np.bincount(owners, data.weights, len(data)), np.zeros(len(data), bool)
    if robust:
        counted = data.take(np.flatnonzero(weights))
        far[weights > 0] = far_in(counted.subspace, np.asarray(counted.x)) | _far_targets(counted)
    data = data.replace(weights=weights * ~far).without_weightless()
    subspace = rows["subspace"] and read_anew(data.subspace, flag_codes=robust)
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
    limits = np.where(out & (low < high), [low, high], [[-np.inf], [np.inf]])
    with np.errstate(over="ignore"), contextlib.suppress(check.NumericalError):
        free, fenced = (
            np.sum((np.asarray(model.predict(a)) - y) ** 2) for a in (x, x.clip(*limits))
        )
        if free <= fenced:
            return None
    return limits


def read_anew(subspace: Subspace, kernel: Any = None, flag_codes: bool = False) -> Subspace:
    """With its numbers on the scale of the rows that are left, and with this kernel's curves."""

    def anew(part: Nuisance) -> Subspace:
        given = part.given and read_anew(part.given, flag_codes=flag_codes)
        if not isinstance(part, Covariates):
            return part.conditioned(given)
        z = np.asarray(part.data)
        z = np.hstack(list(map(_flagged, z.T))) if flag_codes else z
        return covariates(z, given, kernel, outputs=part.outputs)

    return Union(tuple(part for each in nuisances(subspace) for part in anew(each).parts))


def _flagged(column: np.ndarray) -> np.ndarray:
    """A far value that several rows hold gets a column of its own, and leaves this one.

    Together they span the column as it was. So all goes, whether it is a code or a true value.
    """
    flags = column[:, None] == far_codes(column)[None]
    flags = flags[:, flags.sum(axis=0) > 1]
    coded = flags.any(axis=1)
    return np.column_stack([np.where(coded, np.median(column[~coded]), column), flags])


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
