"""The entry points: `prepare` and `fit`."""

from jax import Array
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import program
from jshort.kernels.base import Kernel
from jshort.ridge.model import Model
from jshort.ridge.problem import Problem
from jshort.ridge.task import Task
from jshort.solvers.space import Solver
from jshort.subspaces.base import Subspace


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
    return prepared(Task.checked(kernel, x, y, subspace, ridge, intercept, solver, sample_weight))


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
    task = Task.checked(kernel, x, y, subspace, ridge, intercept, solver, sample_weight)
    model = task.fastest(_fit, check.cast(check.fraction("keep", keep), task.dtype))
    return check.require(model.ok, model, task.failure)


def prepared(task: Task) -> Problem:
    problem = task.fastest(_prepare)
    return check.require(problem.ok, problem, task.failure)


@program()
def _prepare(task: Task, solver: Solver | None) -> Problem:
    return Problem(task, task.replace(solver=solver).reduce())


@program()
def _fit(task: Task, solver: Solver | None, keep: Array) -> Model:
    problem = Problem(task, task.replace(solver=solver).reduce())
    return problem.model(problem.reduced.for_keep(keep))
