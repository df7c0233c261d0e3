"""The checked arguments of a fit."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort import _checks as check
from jshort._jax import in_transform
from jshort._pytree import pytree, static
from jshort._threads import blas_for
from jshort.kernels.base import Kernel, validated
from jshort.ridge.basis import orthonormal_basis, spanning_vectors
from jshort.ridge.reduced import Reduction, reduce
from jshort.solvers.direct import Cholesky
from jshort.solvers.refined import Refined
from jshort.solvers.space import Sample, Solver, Space
from jshort.solvers.system import Inverse
from jshort.subspaces.base import Subspace
from jshort.subspaces.reading import covariates

T = TypeVar("T", bound=Any)


@pytree
class Task:
    kernel: Kernel
    x: Array
    y: Array
    subspace: Subspace
    ridge: Array
    weights: Array | None
    solver: Solver | None
    intercept: bool = static()
    narrow: bool = static(default=False)
    """As in `Model`."""

    @classmethod
    def checked(
        cls,
        kernel: Any,
        x: Any,
        y: Any,
        subspace: Any,
        ridge: Any,
        intercept: bool,
        solver: Any,
        sample_weight: Any = None,
    ) -> "Task":
        """Check the user's arguments, and bring the numbers to one dtype."""
        x, y = check.rows("x", x), check.rows("y", y, (1, 2))
        weights = None if sample_weight is None else check.weights(sample_weight)
        check.same_length(x=x, y=y, sample_weight=weights)
        if subspace is None:
            subspace = nothing(len(x))
        if not isinstance(subspace, Subspace):
            raise ValueError(
                "subspace must come from jshort.subspaces, such as subspaces.covariates(z) for "
                f"numbers or subspaces.groups(labels); got {type(subspace).__name__}"
            )
        for part in subspace.parts:
            part.validate(x)
        if not isinstance(solver, Solver | None):
            raise ValueError(f"solver must be a solver, such as solvers.Cholesky(); got {solver!r}")
        if solver is not None:
            solver.validate(x)
        dtype = check.float_type(x, y)
        check.survives_cast("x", x, dtype)
        return cls(
            kernel=_checked_kernel(kernel, y),
            x=check.inputs(x, dtype),
            y=check.cast(y, dtype),
            subspace=subspace,
            ridge=check.cast(check.positive("ridge", ridge), dtype),
            weights=check.cast(weights, dtype),
            solver=solver,
            intercept=bool(intercept),
        )

    @property
    def dtype(self) -> np.dtype:
        return self.y.dtype

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.y.shape[1:]

    @property
    def _solver(self) -> Solver:
        return Cholesky() if self.solver is None else self.solver

    def fastest(self, work: Callable[..., T], *arguments: Any) -> T:
        """`work(self, solver, *arguments)`. A plain call tries a faster exact solver first."""
        if in_transform(self, arguments):
            return work(self, self.solver, *arguments)
        n, ridge = len(self.x), float(self.ridge)
        with blas_for(n or math.inf):  # Statistics have no rows to judge by
            if self.solver is None and Refined.pays(self.kernel, n, ridge, self.dtype):
                result = work(
                    self, Refined.of(self.kernel, self.x, self.weights, ridge), *arguments
                )
                if result.ok:
                    return result
            return jax.block_until_ready(work(self, self.solver, *arguments))

    def replace(self, **changes: Any) -> "Task":
        return dataclasses.replace(self, **changes)

    def under(self, kernel: Any) -> "Task":
        """The same fit with another of the user's kernels."""
        return self.replace(kernel=_checked_kernel(kernel, self.y))

    def take(self, rows: Any) -> "Task":
        """The same fit on some of the rows, given as a slice or as indices."""
        weights = None if self.weights is None else self.weights[rows]
        subspace = self.subspace.take(rows)
        return self.replace(x=self.x[rows], y=self.y[rows], subspace=subspace, weights=weights)

    @property
    def rows(self) -> Array:
        """`x`, for work that cannot be done from a summary of it."""
        if not len(self.x):
            raise ValueError("this needs the training rows, and Statistics do not keep them")
        return self.x

    def row_weights(self) -> Array:
        return jnp.ones(len(self.x), self.dtype) if self.weights is None else self.weights

    def sample(self) -> Sample:
        n, p = len(self.x), self.kernel.outputs
        targets = jnp.reshape(self.y, (n, p, math.prod(self.output_shape) // p))
        return Sample(self.x, targets, self.subspace.columns(n, self.dtype), self.weights)

    def space(self) -> Space:
        return self._solver.space(self.kernel, self.sample(), self.intercept)

    def invert(self, space: Space) -> Inverse:
        return self._solver.invert(stop_gradient(space), stop_gradient(self.ridge))

    def reduce(self, space: Space | None = None) -> Reduction:
        """The one large solve."""
        space = self.space() if space is None else space
        basis = orthonormal_basis(space, spanning_vectors(space, self.subspace))
        return reduce(space, basis, self.ridge, self.invert(space))

    def smooth(self, targets: Float[Array, "n p t"]) -> tuple[Array, Float[Array, "n p t"]]:
        """`Space.smoothed`, and the values of the plain fit to other targets."""
        task = self.replace(y=targets.reshape(len(targets), -1), subspace=nothing(len(targets)))
        space = task.space()
        return space.smoothed(), task.reduce(space).functions.columns(
            slice(-self.kernel.outputs)
        ).evaluate(task.x)

    def failure(self) -> Exception:
        wider = (
            "" if self.dtype == np.float64 else "compute in float64 (`with jax.enable_x64():`), "
        )
        return check.NumericalError(
            f"{self._solver.advice()}the solve failed or is too inaccurate at "
            f"ridge={float(self.ridge):g} in {self.dtype} precision: the ridge is too small for "
            "the Gram matrix, the subspace has directions too faint to resolve, or the kernel's "
            f"values are not finite. To mend it, {wider}raise the ridge, standardise the features "
            "or lower the subspace's rank"
        )


def _checked_kernel(kernel: Any, y: Array) -> Kernel:
    if validated(kernel).outputs > 1 and y.shape[1:] != (kernel.outputs,):
        raise ValueError(f"the kernel has {kernel.outputs} outputs, but y has shape {y.shape}")
    return kernel


def nothing(n: int) -> Subspace:
    """A constant nuisance spans only a null direction."""
    return covariates(np.zeros(n, np.float32))
