"""How to fit, whatever the rows and the ridge."""

import dataclasses
from typing import Any

import numpy as np
from jax import Array
from jax.lax import stop_gradient

from jshort import _checks as check
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel, validated
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.solvers.direct import Cholesky
from jshort.spaces.space import Space
from jshort.spaces.system import Inverse


@pytree
class Method:
    kernel: Kernel
    solver: Solver | None = None
    """None is `Cholesky`, or a faster exact solver where a driver has one."""
    intercept: bool = static(default=True)
    narrow: bool = static(default=False)
    """As in `Model`."""

    @classmethod
    def checked(cls, kernel: Any, solver: Any, intercept: bool, data: Data) -> "Method":
        """Check the user's arguments against the rows."""
        if not isinstance(solver, Solver | None):
            raise ValueError(f"solver must be a solver, such as solvers.Cholesky(); got {solver!r}")
        if solver is not None:
            solver.validate(data.x)
        p = validated(kernel).outputs
        if p > 1 and data.output_shape not in ((p,), (0,)):
            raise ValueError(f"the kernel has {p} outputs, but y has shape {data.y.shape}")
        return cls(kernel, solver, bool(intercept))

    def replace(self, **changes: Any) -> "Method":
        return dataclasses.replace(self, **changes)

    def space(self, data: Data) -> Space:
        return (self.solver or Cholesky()).space(self.kernel, data, self.intercept)

    def invert(self, space: Space, ridge: Array) -> Inverse:
        return (self.solver or Cholesky()).invert(stop_gradient(space), stop_gradient(ridge))

    def failure(self, ridge: Any) -> Exception:
        """The error for a solve at this ridge that could not be trusted."""
        advice, dtype = (self.solver or Cholesky()).advice(), ridge.dtype
        wider = "" if dtype == np.float64 else "compute in float64 (`with jax.enable_x64():`), "
        return check.NumericalError(
            f"{advice}the solve failed or is too inaccurate at ridge={float(ridge):g} in {dtype} "
            "precision: the ridge is too small for the Gram matrix, the subspace has directions "
            f"too faint to resolve, or the kernel's values are not finite. To mend it, {wider}"
            "raise the ridge, standardise the features or lower the subspace's rank"
        )


def checked_ridge(ridge: Any, dtype: Any) -> Array:
    return check.cast(check.positive("ridge", ridge), dtype)
