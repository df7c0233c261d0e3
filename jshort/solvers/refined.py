"""The default for a plain call in float64: a float32 factor, refined to float64 accuracy."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Float

from jshort._jax import on_cpu, poison, safe_rsqrt
from jshort._pytree import pytree
from jshort._workarounds.memory import aligned_empty
from jshort.kernels.base import Kernel, Rows
from jshort.operators import lapack
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.solvers.dual import Dual
from jshort.solvers.tiles import tabulate
from jshort.spaces.gram import Gram
from jshort.spaces.limits import check_dense
from jshort.spaces.space import Space
from jshort.spaces.system import Inverse, accuracy

FEWEST = 800
"""Fewer rows gain too little to repay a second compilation."""


@pytree
class Refined(Solver):
    """For one kernel, rows, weights and ridge. It may fail where `Cholesky` would not."""

    rows: Rows
    matrix: Float[Array, "n n"]
    upper: Float[Array, "n n"]
    """Its upper triangle is U, with UᵀU = K + λS⁻², which is S⁻¹(SKS + λI)S⁻¹."""
    scale: Float[Array, "n 1"]
    """S, the roots of the weights, but never zero."""

    @staticmethod
    def pays(kernel: Kernel, rows: int, ridge: float, dtype: np.dtype) -> bool:
        """Each pass shrinks the error by about eps·rows / ridge, for kernel values near 1."""
        dual = not kernel.explicit and kernel.outputs == 1
        return dual and on_cpu() and dtype == np.float64 and rows >= FEWEST and ridge >= 3e-7 * rows

    @classmethod
    def of(cls, kernel: Kernel, x: Array, weights: Array | None, ridge: float) -> "Refined":
        import scipy.linalg

        check_dense(n := len(x), np.float64)
        rows, matrix = tabulate(kernel, x)
        squares = np.maximum(np.ones(n) if weights is None else weights, 1e-18 * ridge)
        rough = aligned_empty((n, n), np.float32)
        with np.errstate(all="ignore"):
            for i in range(0, n, 256):
                # A faint constant keeps the factor clear of subnormal numbers, which are slow.
                np.add(matrix[i : i + 256, i:], 1e-12, out=rough[i : i + 256, i:])
            rough.flat[:: n + 1] += ridge / squares
        # An overflow or a breakdown leaves residuals that do not fall.
        potrf: Any = scipy.linalg.get_lapack_funcs("potrf", dtype=rough.dtype)
        potrf(rough.T, lower=True, clean=False, overwrite_a=True)
        return cls(rows, *jax.device_put((matrix, rough, np.sqrt(squares)[:, None])))

    def space(self, kernel: Kernel, data: Data, intercept: bool) -> Space:
        return Dual.over(kernel, self.rows, None, Gram(self.matrix), data, intercept)

    def invert(self, space: Space, ridge: Array) -> Inverse:
        return Partial(_refine, space.gram, ridge, self.upper, self.scale)


def _refine(gram: Gram, ridge: Array, upper: Array, scale: Array, rhs: Array) -> Array:
    """Solve again for the residual, until it is negligible or stops falling fast."""
    squares = jnp.sum(rhs**2, axis=0, keepdims=True)
    unit, goal = rhs * safe_rsqrt(squares, squares != 0), accuracy(rhs) ** 2

    def improve(state: tuple) -> tuple:
        solution, residual, error, _ = state
        solution += lapack.cholesky_solve(upper.T, (residual / scale).astype(upper.dtype)) / scale
        residual = unit - gram @ solution - ridge * solution
        return solution, residual, jnp.sum(residual**2, axis=0).max(), error

    solution, _, error, _ = jax.lax.while_loop(
        lambda state: (state[2] > goal / 100) & (state[2] < state[3] / 16),
        improve,
        (0 * unit, unit, 1.0, jnp.inf),
    )
    return poison(jnp.asarray(error) <= goal, solution * jnp.sqrt(squares))
