"""Squared distances that stay accurate far from the origin, and are exactly zero at ties."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort._jax import eps, precise
from jshort._workarounds.compiler import keeping_rule
from jshort._workarounds.meshes import anywhere


@jax.custom_jvp
@precise
def squared_distances(
    a: Float[Array, "n d"], b: Float[Array, "m d"], weights: Float[Array, " d"]
) -> Float[Array, "n m"]:
    """Σₖ wₖ (aᵢₖ − bⱼₖ)²."""
    # With few features subtracting costs little, and float32 has no digits to spare.
    if a.shape[1] <= (4 if a.dtype == jnp.float64 else 16):
        return _subtract(a.T, b.T, weights)
    norms_a, norms_b, _ = _expand(a, b, weights)
    # The expansion cancels when close rows are far from the centre. We then subtract after all,
    # in a loop that otherwise has no turns: vmap would make a conditional run both branches.
    cancels = anywhere(jnp.minimum(norms_a.max(), norms_b.max()) > eps(a) ** (-1 / 3))
    norms_a, norms_b, products = _expand(a, b, jnp.where(cancels, 0, weights))

    def subtract(k: Array, products: Array) -> Array:
        u, v, w = (
            jax.lax.dynamic_slice_in_dim(m, k, 1, -1, allow_negative_indices=False)
            for m in (a, b, weights)
        )
        return products - w[0] / 2 * (u - v.T) ** 2

    products = jax.lax.fori_loop(0, jnp.where(cancels, a.shape[1], 0), subtract, products)
    norms = norms_a + norms_b
    return jnp.where(norms - 2 * products <= 8 * eps(a) * norms, 0, norms - 2 * products)


@squared_distances.defjvp
@precise
def _squared_distances_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Differentiate the expansion, whose backward pass is two thin products."""
    norms_a, norms_b, products = jax.jvp(_expand, primals, tangents)[1]
    return keeping_rule(squared_distances)(*primals), norms_a + norms_b - 2 * products


def absolute_distances(a: Array, b: Array, weights: Array) -> Float[Array, "n m"]:
    """Σₖ wₖ |aᵢₖ − bⱼₖ|."""

    def add(total: Array, feature: tuple) -> tuple[Array, None]:
        u, v, w = feature
        return total + w * jnp.abs(u[:, None] - v[None]), None

    zeros = jnp.zeros((len(a), len(b)), a.dtype)
    return jax.lax.scan(jax.checkpoint(add), zeros, (a.T, b.T, weights), unroll=8)[0]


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
