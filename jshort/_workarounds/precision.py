"""Float64 derivatives with 64-bit numbers off. It can go when JAX transposes as it traced.

JAX builds the backward pass after our scope has closed, and then cuts it to float32.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def in_float64(fn: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """A function of each row on its own, as one in float32 whose derivatives are right too."""

    @jax.custom_jvp
    def call(x: Array) -> Array:
        with jax.enable_x64(True):
            return fn(x.astype(jnp.float64)).astype(jnp.float32)

    def slopes(x: Array) -> Array:
        """(rows, *a row's outputs, *a row's inputs)."""
        return jnp.moveaxis(jax.jacrev(lambda x: fn(x).sum(axis=0))(x), -x.ndim, 0)

    @call.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        (x,), (dx,) = primals, tangents
        value, jacobian = call(x), in_float64(slopes)(x)
        steps = dx.astype(jnp.float32).reshape(len(x), *(1,) * (value.ndim - 1), -1)
        return value, jnp.sum(jacobian.reshape(*value.shape, -1) * steps, axis=-1)

    return call
