"""Squared distances that stay accurate far from the origin, and are exactly zero at ties."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort._jax import eps, keeping_rule, precise

FEW_FEATURES = 16
"""Up to this many, subtracting rows costs about as much as expanding the square."""


@jax.custom_jvp
@precise
def squared_distances(
    a: Float[Array, "n d"], b: Float[Array, "m d"], weights: Float[Array, " d"]
) -> Float[Array, "n m"]:
    """Σₖ wₖ (aᵢₖ − bⱼₖ)²."""
    if a.shape[1] <= FEW_FEATURES:
        return _subtract(a.T, b.T, weights)
    norms_a, norms_b, products = _expand(a, b, weights)
    norms = norms_a + norms_b
    # The expansion cancels when close rows are far from the centre. We then subtract after all,
    # in a loop that otherwise has no turns: vmap would make a conditional run both branches.
    cancels = jnp.minimum(norms_a.max(), norms_b.max()) > eps(a) ** (-1 / 3)
    trusted = ~cancels & ~(norms - 2 * products <= 8 * eps(a) * norms)
    turns = -(-a.shape[1] // FEW_FEATURES)

    def add(turn: Array, distances: Array) -> Array:
        features = turn * FEW_FEATURES + jnp.arange(FEW_FEATURES)
        taken = (jnp.take(v, features, axis=0, fill_value=0) for v in (a.T, b.T, weights))
        return distances + _subtract(*taken)

    return jax.lax.fori_loop(0, turns * cancels, add, jnp.where(trusted, norms - 2 * products, 0))


@squared_distances.defjvp
@precise
def _squared_distances_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Differentiate the expansion, whose backward pass is two thin products."""
    norms_a, norms_b, products = jax.jvp(_expand, primals, tangents)[1]
    return keeping_rule(squared_distances)(*primals), norms_a + norms_b - 2 * products


def _subtract(a: Float[Array, "d n"], b: Float[Array, "d m"], weights: Array) -> Array:
    """Unrolled, so that it fuses into one pass. A sum over an axis would store all n·m·d terms."""
    # In a loop that trains the weights, XLA would otherwise hoist and store each difference.
    a, b, weights = jax.lax.optimization_barrier((a, b, weights))
    terms = (w * (u[:, None] - v[None]) ** 2 for u, v, w in zip(a, b, weights, strict=True))
    return sum(terms, start=jnp.zeros((), a.dtype))


def _expand(a: Array, b: Array, weights: Array) -> tuple[Array, Array, Array]:
    centre = stop_gradient(b.mean(axis=0, keepdims=True))
    a, b = a - centre, b - centre
    return (a**2 @ weights)[:, None], (b**2 @ weights)[None], (a * weights[None]) @ b.T
