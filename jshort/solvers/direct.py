"""The exact solver that factorises."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array
from jax.tree_util import Partial

from jshort._jax import identity, pytree
from jshort.kernels.base import Kernel, kronecker_product
from jshort.solvers.dual import Dual
from jshort.solvers.primal import Features, Primal
from jshort.solvers.space import Sample, Solver, Space, feature_count
from jshort.solvers.system import Inverse


@pytree
class Cholesky(Solver):
    """Factorise the Gram matrix, or the scatter of explicit features if that is smaller."""

    def space(self, kernel: Kernel, sample: Sample, intercept: bool) -> Space:
        n, p, _ = sample.targets.shape
        if kernel.explicit and feature_count(kernel, sample.x, sample.targets.dtype) <= n * p:
            features = Features(kernel, sample.x.shape[1:])
            return Primal.of(features, features.moments(sample), sample.columns.shape[1], intercept)
        return Dual.of(kernel, sample, intercept)

    def invert(self, space: Space, ridge: Array) -> Inverse:
        matrix, coupling = space.gram.left_factor(), space.gram.coupling
        if coupling is not None:
            (w, u), (v, q) = jnp.linalg.eigh(matrix), jnp.linalg.eigh(coupling)
            return Partial(_kronecker_solve, u, q, jnp.kron(w, v) + ridge)
        # The matrix is symmetric, and its transpose is already in LAPACK's column order.
        shifted = (matrix + ridge * identity(matrix)).T
        return Partial(_cholesky_solve, jax.lax.linalg.cholesky(shifted, symmetrize_input=False))


def _cholesky_solve(lower: Array, rhs: Array) -> Array:
    return jax.scipy.linalg.cho_solve((lower, True), rhs)


def _kronecker_solve(left: Array, right: Array, eigenvalues: Array, rhs: Array) -> Array:
    """The eigenvectors of a Kronecker product are the product of the eigenvectors."""
    rotated = kronecker_product(lambda v: left.T @ v, right.T, rhs)
    return kronecker_product(lambda v: left @ v, right, rotated / eigenvalues[:, None])
