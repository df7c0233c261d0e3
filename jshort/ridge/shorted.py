"""The shorted kernel and the residual kernels, as kernels like any other."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import as_type, compiled, identity, poison, symmetric
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel, Rows
from jshort.kernels.expansion import Expansion
from jshort.operators.effects import is_effect, not_effect
from jshort.ridge.basis import orthonormal_basis
from jshort.ridge.method import Method
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.subspaces.base import Subspace


@pytree
class Shorted(Kernel):
    """K(x, x′) − ψ(x)ᵀ D ψ(x′) or, for a residual kernel, ψ(x)ᵀ D ψ(x′) alone."""

    coordinates: Expansion
    removed: Float[Array, "k k"]
    residual: bool = static(default=False)

    @property
    def outputs(self) -> int:
        return self.coordinates.kernel.outputs

    def encode(self, x: Array, dtype: Any) -> Rows:
        coordinates = as_type(self.coordinates, dtype)
        rows = coordinates.kernel.encode(
            check.rows_like("x", x, coordinates.row_shape, dtype), dtype
        )
        return rows, coordinates.at_encoded(rows)

    def gram(self, a: Rows, b: Rows) -> Array:
        left, right = (psi.reshape(-1, psi.shape[-1]) for psi in (a[1], b[1]))
        removed = left @ self.removed.astype(left.dtype) @ right.T
        return removed if self.residual else self.coordinates.kernel.gram(a[0], b[0]) - removed


def shorted_kernel(
    kernel: Kernel, x: ArrayLike, subspace: Subspace, core: ArrayLike, solver: Solver | None = None
) -> Kernel:
    """The kernel K − ψᵀ(I − A)ψ, with `subspace` resolved against `kernel` and the rows `x`.

    `core` is A: (k, k), or a number that stands for that multiple of the identity.
    """
    rows = check.rows("x", x)
    data = Data.of(rows, np.zeros((len(rows), 0), check.float_type(rows)), subspace)
    coordinates, ok = _coordinates(Method.checked(kernel, solver, True, data), data)
    k, matrix = coordinates.coef.shape[1], check.numbers("core", core, (0, 2))
    matrix = matrix * np.eye(k) if matrix.ndim == 0 else check.square("core", matrix, size=k)
    matrix = check.cast(matrix, coordinates.coef.dtype)
    shorted, valid = _shorted(coordinates, matrix)
    check.require(ok, shorted, lambda: check.NumericalError("the kernel's values are not finite"))
    return check.require(valid, shorted, lambda: not_effect("core", matrix, "A"))


@compiled()
def _coordinates(method: Method, data: Data) -> tuple[Expansion, Array]:
    space = method.space(data)
    span, layout = orthonormal_basis(space, data.subspace)
    return space.expansion(span.vectors).mix(layout.frame.T), jnp.isfinite(span.values).all()


@compiled()
def _shorted(coordinates: Expansion, core: Array) -> tuple[Shorted, Array]:
    valid = is_effect(core)
    return Shorted(coordinates, poison(valid, identity(core) - symmetric(core))), valid
