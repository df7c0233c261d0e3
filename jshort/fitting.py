"""`prepare` and `fit`, which check their arguments and run the one large solve from the host."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._blocks import bucket
from jshort._jax import in_transform, program
from jshort._workarounds.threads import blas_for
from jshort.kernels.base import Kernel
from jshort.ridge.method import Method, checked_ridge
from jshort.ridge.model import Model
from jshort.ridge.plain import model_for, plain_fit
from jshort.ridge.problem import Problem
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.solvers.nystrom import Nystrom
from jshort.solvers.refined import Refined
from jshort.subspaces.base import Subspace

T = TypeVar("T", Model, Problem)
MOST_PADDED = 20_000
"""Past this many rows compilation is a small part of a fit, and padding might cross a limit."""


def prepare(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    subspace: Subspace | None,
    ridge: ArrayLike = 1.0,
    intercept: bool = True,
    solver: Solver | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> Problem:
    """Do the one large solve, after which any amount of removal costs k×k algebra.

    Args:
        kernel: From `jshort.kernels`.
        x: Training inputs, one row each, of any shape that the kernel takes.
        y: Targets, (n,) or (n, outputs).
        subspace: What may be removed, from `jshort.subspaces`. None removes nothing.
        ridge: λ on the summed squared error, which is scikit-learn's `alpha`.
        intercept: Fit a constant for each output, which is neither penalised nor shorted.
        solver: From `jshort.solvers`. The default is exact.
        sample_weight: A weight of 2 counts a row twice, in the loss and in the subspace.

    Raises:
        ValueError: An argument is invalid.
        NumericalError: This precision cannot give the right answer.
    """
    data = Data.checked(x, y, subspace, sample_weight)
    method = Method.checked(kernel, solver, intercept, data)
    return prepared(method, data, checked_ridge(ridge, data.dtype))


def fit(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    subspace: Subspace | None,
    keep: ArrayLike = 0.0,
    ridge: ArrayLike = 1.0,
    intercept: bool = True,
    solver: Solver | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> Model:
    """`prepare(...).keep(keep)`: by default, remove the subspace entirely.

    >>> x = np.array([[2.0, 1.0], [0.0, 1.0], [0.0, -1.0], [-2.0, -1.0]])
    >>> model = jshort.fit(kernels.Linear(), x, x[:, 0], subspaces.covariates(x[:, 1]))
    >>> print(model.predict(x).round(2))
    [ 0.67 -0.67  0.67 -0.67]
    """
    data = Data.checked(x, y, subspace, sample_weight)
    return fitted(Method.checked(kernel, solver, intercept, data), data, ridge, keep)


def prepared(method: Method, data: Data, ridge: Any) -> Problem:
    return _run(_prepare, method, data, ridge)


def fitted(method: Method, data: Data, ridge: Any, keep: Any) -> Model:
    share = check.cast(check.fraction("keep", keep), data.dtype)
    return _run(_fit, method, data, checked_ridge(ridge, data.dtype), share)


def padded(method: Method, data: Data) -> tuple[Method, Data]:
    """The same fit on one of a few numbers of rows, so that near sizes share a compilation.

    Rows without weights have a faster program, and are left alone. So are those in float32:
    rounding is judged by the average row, which padding dilutes.
    """
    size, solver = bucket(len(data), 256), method.solver
    most = min(MOST_PADDED, getattr(solver, "max_rows", MOST_PADDED)) // method.kernel.outputs
    if data.weights is None or data.dtype != np.float64 or size > most:
        return method, data
    if isinstance(solver, Nystrom):  # landmarks must come from the real rows
        method = method.replace(solver=Nystrom(solver.points(data.x)))
    return method, data.padded(size)


def _run(work: Callable[..., T], method: Method, data: Data, ridge: Array, *rest: Any) -> T:
    """A plain call tries a faster exact solver first, and raises if the solve fails."""
    kernel, arguments = method.kernel, (method, data, ridge, *rest)
    if in_transform(arguments):
        return work(method.solver, *arguments)
    with blas_for(len(data)):
        if method.solver is None and Refined.pays(kernel, len(data), float(ridge), data.dtype):
            result = work(Refined.of(kernel, data.x, data.weights, float(ridge)), *arguments)
            if result.ok:
                return result
        result = jax.block_until_ready(work(method.solver, *arguments))
    return check.require(result.ok, result, lambda: method.failure(ridge))


@program()
def _prepare(solver: Solver | None, method: Method, data: Data, ridge: Array) -> Problem:
    plain = plain_fit(method.replace(solver=solver), data, ridge)
    return Problem(**vars(dataclasses.replace(plain, method=method)))


@program()
def _fit(solver: Solver | None, method: Method, data: Data, ridge: Array, keep: Array) -> Model:
    plain = plain_fit(method.replace(solver=solver), data, ridge)
    return model_for(plain, plain.reduced.for_keep(keep))
