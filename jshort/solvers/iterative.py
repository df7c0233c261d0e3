"""The exact solver that iterates: block conjugate gradients, with a Nyström preconditioner."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Float

from jshort import _checks as check
from jshort._blocks import spread_rows
from jshort._jax import eps, identity, poison, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.operators import lapack
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.solvers.dual import Dual, stored_size
from jshort.solvers.primal import Features, Primal
from jshort.spaces.gram import Gram
from jshort.spaces.limits import MAX_DENSE, fits
from jshort.spaces.space import Space
from jshort.spaces.system import Inverse, accuracy


@pytree
class CG(Solver):
    """Conjugate gradients, to a relative residual of 1e-9 (4e-6 in float32).

    An iteration that stops short is a failed fit, never an approximate one.

    Attributes:
        rank: Of the preconditioner. By default an eighth of the rows, from 64 to 1,500.
        max_iterations: Give up after this many.
        store: Whether to keep the Gram matrix, or compute it in blocks at each iteration. By
            default it is kept if `Cholesky` could keep it.
        max_rows: More are refused at once, since each iteration's time grows with their square.
    """

    rank: int | None = static(default=None)
    max_iterations: int = static(default=1000)
    store: bool | None = static(default=None)
    max_rows: int = static(default=200_000)

    def validate(self, x: Any) -> None:
        check.count("max_iterations", self.max_iterations)
        check.count("rank", 1 if self.rank is None else self.rank)

    def space(self, kernel: Kernel, data: Data, intercept: bool) -> Space:
        if features := Features.if_fewer(kernel, data):
            return Primal.over(features, data, intercept)
        if (size := stored_size(kernel, data)) > self.max_rows:
            raise ValueError(
                f"conjugate gradients on {size:,} rows is past the limit of {self.max_rows:,}. "
                "Use solver=solvers.Nystrom(landmarks)"
            )
        affordable = size <= MAX_DENSE and fits(size, data.dtype)
        return Dual.of(kernel, data, intercept, affordable if self.store is None else self.store)

    def invert(self, space: Space, ridge: Array) -> Inverse:
        size = space.gram.shape[0]
        rank = min(self.rank or min(max(size // 8, 64), 1500), size)
        precondition = nystrom_preconditioner(space.gram, ridge, rank)
        return Partial(conjugate_gradients, space.gram, ridge, precondition, self.max_iterations)

    def advice(self) -> str:
        return (
            f"conjugate gradients did not converge in max_iterations={self.max_iterations}: raise "
            "that or its rank, or use solvers.Cholesky(). Or else "
        )


def nystrom_preconditioner(gram: Gram, ridge: Array, rank: int) -> Inverse:
    """(FᵀF + D)⁻¹, where FᵀF matches G on `rank` rows and the diagonal D makes up the rest."""
    chosen = jnp.asarray(spread_rows(gram.shape[0], rank))
    rows = gram.take(chosen)
    corner = rows[:, chosen]
    # A shift changes how fast the iteration converges, not what it converges to.
    shift = 8 * eps(rows) * jnp.trace(corner) + 1e-3 * ridge
    factor = _inverse_factor(corner + shift * identity(corner)) @ rows
    rest = jnp.maximum(gram.diagonal() - jnp.sum(factor**2, axis=0), 0) + ridge + shift
    scale = jax.lax.rsqrt(rest)[:, None]
    factor *= scale.T
    return Partial(_woodbury, _inverse_factor(identity(corner) + factor @ factor.T) @ factor, scale)


def _inverse_factor(matrix: Array) -> Array:
    return lapack.lower_solve(lapack.cholesky(matrix), identity(matrix))


def _woodbury(factor: Float[Array, "r n"], scale: Float[Array, "n 1"], v: Array) -> Array:
    scaled = scale * v
    return scale * (scaled - ((factor @ scaled).T @ factor).T)


def conjugate_gradients(
    gram: Gram, ridge: Array, precondition: Inverse, most: int, rhs: Float[Array, "n c"]
) -> Float[Array, "n c"]:
    """All columns search one space, with orthonormal directions. NaN if it stops short."""

    def error(residual: Array) -> Array:
        return jnp.sum(residual**2, axis=0).max() / accuracy(rhs) ** 2

    def improve(state: tuple) -> tuple:
        i, solution, residual, previous, image = state
        guess = precondition(residual)
        directions = lapack.qr(guess - previous @ (image.T @ guess))[0]
        image = gram @ directions + ridge * directions
        # Scaled by the inverse curvature, so that each projection is a plain product.
        scaled = lapack.solve_positive(directions.T @ image, directions.T).T
        step = scaled.T @ residual
        return i + 1, solution + directions @ step, residual - image @ step, scaled, image

    # A gradient may be of any size, and its square might not fit in this precision.
    peaks = jnp.abs(rhs).max(axis=0, keepdims=True)
    rhs /= jnp.where(peaks > 0, peaks, 1)
    squares = jnp.sum(rhs**2, axis=0, keepdims=True)
    scale, none = safe_rsqrt(squares, squares != 0), 0 * rhs[:, : len(rhs)]
    _, solution, residual, _, _ = jax.lax.while_loop(
        lambda state: (state[0] < most) & (error(state[2]) > 1),
        improve,
        (0, 0 * rhs, rhs * scale, none, none),
    )
    return poison(error(residual) <= 1, solution * (jnp.sqrt(squares) * peaks))
