"""Dense factorisations that are safe under `vmap` on a CPU.

jaxlib 0.10 spreads a batch of factorisations over XLA's threads, and waits on one of them. When as
many such calls run as there are threads, none is left for the work, and the program hangs. So we
hand over a batch in pieces too small to be spread. The two `solve`s can be differentiated.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array
from jax.custom_batching import custom_vmap

from jshort._blocks import map_rows
from jshort._jax import precise

SMALL = 12_000
"""The most rows × columns × columns in a piece. jaxlib spreads from 200,000 operations up."""


def _in_pieces(fn: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of a matrix, and perhaps a right-hand side, with any leading axes."""

    @custom_vmap
    def call(*arrays: Array) -> Any:
        *batch, rows, columns = arrays[0].shape
        most = max(SMALL // (rows * columns * max(columns, arrays[-1].shape[-1])), 1)
        if math.prod(batch) <= most or jax.default_backend() != "cpu":
            return fn(*arrays)
        flat = [array.reshape(-1, *array.shape[-2:]) for array in arrays]
        results = map_rows(lambda piece: fn(*piece), flat, most)
        return jax.tree.map(lambda a: a.reshape(*batch, *a.shape[1:]), results)

    @call.def_vmap
    def batched(size: int, is_batched: list[bool], *arrays: Array) -> tuple[Any, Any]:
        if is_batched[0]:
            shapes = [
                a.shape if b else (size, *a.shape) for a, b in zip(arrays, is_batched, strict=True)
            ]
            results = call(*map(jnp.broadcast_to, arrays, shapes))
        else:  # one matrix for all, so the batch is only more columns
            rhs = jnp.moveaxis(arrays[1], 0, -1)
            wide = call(arrays[0], rhs.reshape(*rhs.shape[:-2], -1))
            results = jnp.moveaxis(wide.reshape(rhs.shape), -1, 0)
        return results, jax.tree.map(lambda _: True, results)

    return call


eigh = _in_pieces(lambda a: tuple(jnp.linalg.eigh(a)))
qr = _in_pieces(lambda a: tuple(jnp.linalg.qr(a)))
svd = _in_pieces(lambda a: tuple(jnp.linalg.svd(a, full_matrices=False)))
cholesky = _in_pieces(functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False))
"""Reads the lower triangle."""
cholesky_solve = _in_pieces(lambda lower, rhs: jax.scipy.linalg.cho_solve((lower, True), rhs))
lower_solve = _in_pieces(functools.partial(jax.scipy.linalg.solve_triangular, lower=True))
_solve = _in_pieces(jnp.linalg.solve)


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
