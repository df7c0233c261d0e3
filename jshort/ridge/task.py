"""The checked arguments of a fit."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort import _checks as check
from jshort._jax import pytree, static
from jshort.kernels.base import Kernel, validated
from jshort.ridge.basis import spanning_vectors
from jshort.ridge.reduced import Reduction, reduce
from jshort.solvers.direct import Cholesky
from jshort.solvers.space import Sample, Solver, Space
from jshort.solvers.system import Inverse
from jshort.subspaces.base import Subspace
from jshort.subspaces.reading import covariates


@pytree
class Task:
    kernel: Kernel
    x: Array
    y: Array
    subspace: Subspace
    ridge: Array
    weights: Array | None
    solver: Solver
    intercept: bool = static()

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
        kernel, x, y = validated(kernel), check.rows("x", x), check.rows("y", y, (1, 2))
        weights = None if sample_weight is None else _checked_weights(sample_weight)
        check.same_length(x=x, y=y, sample_weight=weights)
        if kernel.outputs > 1 and y.shape[1:] != (kernel.outputs,):
            raise ValueError(f"the kernel has {kernel.outputs} outputs, but y has shape {y.shape}")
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
        dtype = check.float_type(x, y)
        return cls(
            kernel=kernel,
            x=check.inputs(x, dtype),
            y=check.cast(y, dtype),
            subspace=subspace,
            ridge=check.cast(check.positive("ridge", ridge), dtype),
            weights=check.cast(weights, dtype),
            solver=Cholesky() if solver is None else solver,
            intercept=bool(intercept),
        )

    @property
    def dtype(self) -> np.dtype:
        return self.y.dtype

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.y.shape[1:]

    def replace(self, **changes: Any) -> "Task":
        return dataclasses.replace(self, **changes)

    def take(self, rows: Any) -> "Task":
        """The same fit on some of the rows, given as a slice or as indices."""
        weights = None if self.weights is None else self.weights[rows]
        subspace = self.subspace.take(rows)
        return self.replace(x=self.x[rows], y=self.y[rows], subspace=subspace, weights=weights)

    def row_weights(self) -> Array:
        return jnp.ones(len(self.x), self.dtype) if self.weights is None else self.weights

    def sample(self) -> Sample:
        n = len(self.x)
        targets = jnp.reshape(self.y, (n, self.kernel.outputs, -1))
        return Sample(self.x, targets, self.subspace.columns(n, self.dtype), self.weights)

    def space(self) -> Space:
        return self.solver.space(self.kernel, self.sample(), self.intercept)

    def invert(self, space: Space) -> Inverse:
        return self.solver.invert(stop_gradient(space), stop_gradient(self.ridge))

    def reduce(self, space: Space | None = None) -> Reduction:
        """The one large solve."""
        space = self.space() if space is None else space
        return reduce(
            space, *spanning_vectors(space, self.subspace), self.ridge, self.invert(space)
        )

    def smooth(self, targets: Float[Array, "n p t"]) -> tuple[Array, Float[Array, "n p t"]]:
        """`Space.smoothed`, and the values of the plain fit to other targets."""
        task = self.replace(y=targets.reshape(len(targets), -1), subspace=nothing(len(targets)))
        space = task.space()
        return space.smoothed(), task.reduce(space).functions.columns(
            slice(-self.kernel.outputs)
        ).evaluate(task.x)

    def failure(self) -> Exception:
        wider = "" if self.dtype == np.float64 else ", or compute in float64 (jax.enable_x64)"
        return check.NumericalError(
            f"the factorisation failed or is too inaccurate: ridge={float(self.ridge):g} is too "
            f"small for this Gram matrix in {self.dtype} precision, or the kernel's values are not "
            f"finite. Raise the ridge or rescale the features{wider}"
        )


def nothing(n: int) -> Subspace:
    """A constant nuisance spans only a null direction."""
    return covariates(np.zeros(n, np.float32))


def _checked_weights(sample_weight: Any) -> Array:
    weights = check.positive("sample_weight", sample_weight, (1,), zero=True)
    return check.require(weights.any(), weights, lambda: ValueError("sample_weight is all zero"))
