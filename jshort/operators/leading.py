"""A few leading eigenvectors of a large positive matrix, from products with it alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.scipy.sparse.linalg import cg
from jaxtyping import Float

from jshort._jax import eps, poison, precise, safe_rsqrt, symmetric
from jshort._workarounds.compiler import keeping_rule
from jshort.operators import lapack
from jshort.operators.spectral import rounding

MAX_ITERATIONS = 1000
Operator = Any
"""A positive semidefinite matrix, or a pytree with its `shape`, `dtype` and `@`."""


@precise
def leading_eigenvectors(a: Operator, rank: int, floor: Array | float = 0.0) -> Float[Array, "n r"]:
    """The `rank` leading eigenvectors, largest first, and NaN if they could not be found.

    Columns past the rank of `a`, or with eigenvalues under `floor`, are zero. The derivative
    needs a gap at the cut alone.
    """
    n, constant = a.shape[0], stop_gradient(a)
    block = rank + 8
    if n <= 12 * block:
        values, vectors = lapack.eigh(constant @ jnp.eye(n, dtype=a.dtype))
        values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
    else:
        values, vectors = _iterate(constant, rank, block)
    real = values > rounding(vectors.T) * values[0] + floor
    # Fix each sign by the largest entry, so that the coordinates are reproducible.
    peaks = jnp.take_along_axis(vectors, jnp.abs(vectors).argmax(axis=0)[None], axis=0)
    vectors = _follow(a, vectors * jnp.sign(peaks) * real[None].astype(a.dtype))
    return jnp.pad(vectors, ((0, 0), (0, rank - vectors.shape[1])))


def leading_directions(rows: Float[Array, "n d"], rank: int) -> Float[Array, "d r"]:
    """The leading right singular vectors, through the smaller of the two Gram matrices."""
    if rows.shape[1] <= rows.shape[0]:
        return leading_eigenvectors(rows.T @ rows, rank)
    directions = rows.T @ leading_eigenvectors(rows @ rows.T, rank)
    sizes = jnp.sum(directions**2, axis=0, keepdims=True)
    return directions * safe_rsqrt(sizes, sizes != 0)


def scatter_factor(rows: Float[Array, "n d"]) -> Float[Array, "d r"]:
    """V with VVᵀ = rowsᵀ rows, and with at most d columns."""
    if len(rows) <= rows.shape[1]:
        return rows.T
    # The basis spans the columns of `rows`, so holding it constant loses no derivative of VVᵀ.
    return rows.T @ lapack.qr(stop_gradient(rows))[0]


def _iterate(a: Operator, rank: int, block: int) -> tuple[Array, Array]:
    """LOBPCG: the best `block` vectors among the current ones, their images and the last ones."""

    def improve(state: tuple) -> tuple:
        iteration, _, _, vectors, residuals, previous = state
        basis = lapack.qr(jnp.hstack([vectors, residuals, previous]))[0]
        image = a @ basis
        values, mix = lapack.eigh(basis.T @ image)
        values, mix = values[::-1][:block], mix[:, ::-1][:, :block]
        best = basis @ mix
        residuals = image @ mix - best * values[None]
        error = jnp.linalg.norm(residuals[:, :rank], axis=0).max()
        return iteration + 1, ~(error > 64 * eps(a) * values[0]), values, best, residuals, vectors

    guesses = jax.random.normal(jax.random.key(0), (3, a.shape[0], block), a.dtype)
    state = (0, jnp.array(False), jnp.zeros(block, a.dtype), *guesses)
    _, converged, values, vectors, _, _ = jax.lax.while_loop(
        lambda state: (state[0] < MAX_ITERATIONS) & ~state[1], improve, state
    )
    return values[:rank], poison(converged, vectors[:, :rank])


@jax.custom_jvp
def _follow(a: Operator, vectors: Array) -> Array:
    """Attach to constant eigenvectors their dependence on `a`."""
    return vectors


@_follow.defjvp
@precise
def _follow_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """With H = VᵀAV, the part X of dV that leaves the span solves X H − A X = dA V there."""
    (a, vectors), (da, _) = primals, tangents
    v = keeping_rule(_follow)(a, vectors)
    image, pushed = jax.jvp(lambda a: a @ v, (a,), (da,))
    h = symmetric(v.T @ image)
    values = jnp.diag(h)
    real = (jnp.sum(vectors**2, axis=0) > 0).astype(v.dtype)

    def outside(x: Array) -> Array:
        return (x - v @ (v.T @ x)) * real[None]

    weights = jnp.where(real > 0, stop_gradient(values), 1)[None]

    @precise
    def operator(x: Array) -> Array:
        y = outside(x)
        return outside(y @ h - a @ y) + (x - y) * weights

    def solve(operator: Callable[[Array], Array], rhs: Array) -> Array:
        """NaN without a gap at the cut. `cg` does not say whether it converged."""
        x, _ = cg(operator, rhs, tol=10 * eps(v), M=lambda x: x / weights)
        error = jnp.linalg.norm((operator(x) - rhs) / weights)
        return poison(error <= eps(v) ** 0.25 * jnp.linalg.norm(rhs / weights), x)

    leaving = jax.lax.custom_linear_solve(operator, outside(pushed), solve, symmetric=True)
    # Tied vectors may turn freely among themselves, so we let them stay.
    gaps = values[None] - values[:, None]
    apart = jnp.abs(gaps) > eps(v) ** 0.5 * jnp.maximum(values[None], values[:, None])
    turning = jnp.where(apart, 1 / jnp.where(apart, gaps, 1), 0) * symmetric(v.T @ pushed)
    return v, leaving + v @ turning
