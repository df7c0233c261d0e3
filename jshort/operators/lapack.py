"""Dense factorisations that are safe under `vmap`. The two `solve`s can be differentiated."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array

from jshort._jax import precise
from jshort._workarounds.batches import in_pieces

eigh = in_pieces(lambda a: tuple(jnp.linalg.eigh(a)))
qr = in_pieces(lambda a: tuple(jnp.linalg.qr(a)))
svd = in_pieces(lambda a: tuple(jnp.linalg.svd(a, full_matrices=False)))
cholesky = in_pieces(functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False))
"""Reads the lower triangle."""
cholesky_solve = in_pieces(lambda lower, rhs: jax.scipy.linalg.cho_solve((lower, True), rhs))
lower_solve = in_pieces(functools.partial(jax.scipy.linalg.solve_triangular, lower=True))
_solve = in_pieces(jnp.linalg.solve)


def solve(a: Array, rhs: Array) -> Array:
    """a⁻¹ rhs, for a small matrix or a stack of them."""
    constant = jax.lax.stop_gradient(a)
    return _implicit(a, rhs, lambda v: _solve(constant, v), lambda v: _solve(constant.mT, v))


def solve_positive(a: Array, rhs: Array) -> Array:
    """`solve`, but NaN unless `a` is positive definite. Without pivots it compiles much faster."""
    if a.shape[-1] == 1:
        return rhs / jnp.where(a > 0, a, jnp.nan)
    inverse = functools.partial(cholesky_solve, cholesky(jax.lax.stop_gradient(a)))
    return _implicit(a, rhs, inverse, inverse)


def _implicit(a: Array, rhs: Array, inverse: Callable, transposed: Callable) -> Array:
    return jax.lax.custom_linear_solve(
        precise(lambda v: a @ v),
        rhs,
        precise(lambda _, v: inverse(v)),
        precise(lambda _, v: transposed(v)),
    )
