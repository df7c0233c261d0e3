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
        terms = (w * (u[:, None] - v[None]) ** 2 for u, v, w in zip(a.T, b.T, weights, strict=True))
        return sum(terms, start=jnp.zeros((), a.dtype))
    norms_a, norms_b, products = _expand(a, b, weights)
    norms = norms_a + norms_b
    distances = jnp.where(norms - 2 * products > 8 * eps(a) * norms, norms - 2 * products, 0)

    def subtract(_: tuple) -> tuple:
        return False, jnp.sum(weights[None, None] * (a[:, None] - b[None]) ** 2, axis=-1)

    # The expansion cancels when close rows are far from the centre. A loop of at most one turn
    # is a conditional that vmap does not turn into both branches.
    cancels = jnp.minimum(norms_a.max(), norms_b.max()) > eps(a) ** (-1 / 3)
    return jax.lax.while_loop(lambda state: state[0], subtract, (cancels, distances))[1]


@squared_distances.defjvp
@precise
def _squared_distances_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Differentiate the expansion, whose backward pass is two thin products."""
    norms_a, norms_b, products = jax.jvp(_expand, primals, tangents)[1]
    return keeping_rule(squared_distances)(*primals), norms_a + norms_b - 2 * products


def _expand(a: Array, b: Array, weights: Array) -> tuple[Array, Array, Array]:
    centre = stop_gradient(b.mean(axis=0, keepdims=True))
    a, b = a - centre, b - centre
    return (a**2 @ weights)[:, None], (b**2 @ weights)[None], (a * weights[None]) @ b.T
