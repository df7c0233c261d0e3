"""The one large linear system, (G + λI) x = b."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jshort._jax import eps, identity, precise
from jshort.kernels.base import kronecker_product
from jshort.operators import lapack
from jshort.spaces.gram import Gram

Inverse = Callable[[Array], Array]
"""A pytree that applies (G + λI)⁻¹ to columns. It is never differentiated."""
FEW_OUTPUTS = 3
"""So many Cholesky factors take the memory of an eigendecomposition, and far less time."""


def tolerance(array: Array) -> float:
    """The relative error past which a result is refused."""
    return 1e-4 if array.dtype == jnp.float64 else 1e-2


def accuracy(array: Array) -> float:
    """The relative residual at which an iteration has converged."""
    return max(1e-9, 32 * eps(array))


def solve(gram: Gram, ridge: Array, inverse: Inverse, rhs: Array) -> tuple[Array, Array]:
    """The solution and its residual. Derivatives are implicit, and reuse the inverse."""

    @precise
    def multiply(v: Array) -> Array:
        return gram @ v + ridge * v

    apply_inverse = precise(lambda _, v: inverse(v))
    solution = jax.lax.custom_linear_solve(multiply, rhs, apply_inverse, symmetric=True)
    return solution, jax.lax.stop_gradient(rhs - multiply(solution))


def factorise(gram: Gram, ridge: Array) -> Inverse:
    """With a coupling B = Q diag(v) Qᵀ, the outputs along Q are separate systems vⱼK + λI."""
    matrix = gram.left_factor()
    if gram.coupling is None:
        return _cholesky(matrix, ridge)
    v, q = lapack.eigh(gram.coupling)
    if len(v) <= FEW_OUTPUTS:
        return Partial(_by_output, q, jax.lax.map(lambda s: _cholesky(s * matrix, ridge), v))
    w, u = lapack.eigh(matrix)
    return Partial(_kronecker_solve, u, q, jnp.kron(w, v) + ridge)


def _cholesky(matrix: Array, ridge: Array) -> Inverse:
    # The matrix is symmetric, and its transpose is already in LAPACK's column order.
    return Partial(lapack.cholesky_solve, lapack.cholesky((matrix + ridge * identity(matrix)).T))


def _by_output(q: Array, inverses: Inverse, rhs: Array) -> Array:
    turned = jnp.einsum("pq,npc->qnc", q, rhs.reshape(-1, len(q), rhs.shape[1]))
    solved = jax.lax.map(lambda pair: pair[0](pair[1]), (inverses, turned))
    return jnp.einsum("pq,qnc->npc", q, solved).reshape(rhs.shape)


def _kronecker_solve(left: Array, right: Array, eigenvalues: Array, rhs: Array) -> Array:
    """The eigenvectors of a Kronecker product are the product of the eigenvectors."""
    rotated = kronecker_product(lambda v: left.T @ v, right.T, rhs)
    return kronecker_product(lambda v: left @ v, right, rotated / eigenvalues[:, None])
