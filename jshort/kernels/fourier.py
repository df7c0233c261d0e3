"""Random Fourier features: explicit features that approximate a stationary kernel."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jshort import _checks as check
from jshort._pytree import pytree
from jshort.kernels.base import Kernel
from jshort.kernels.standard import RBF, Linear, Matern, Stationary


@pytree
class RandomFourier(Kernel):
    base: Stationary
    frequencies: Float[Array, "d half"]
    """For a lengthscale of 1, so that the lengthscale stays trainable."""

    @property
    def explicit(self) -> bool:
        return True

    def encode(self, x: Array, dtype: Any) -> Array:
        rows, (d, half) = self.base.encode(x, dtype), self.frequencies.shape
        if rows.shape[1] != d:
            raise ValueError(f"these random features are for {d} inputs, but x has {rows.shape[1]}")
        phases = rows @ (self.base.rates(rows)[:, None] * self.frequencies.astype(dtype))
        return jnp.hstack([jnp.cos(phases), jnp.sin(phases)])[:, None] / half**0.5

    def gram(self, a: Array, b: Array) -> Array:
        return Linear().gram(a, b)


def random_fourier(kernel: Kernel, inputs: int, features: int, key: Array) -> Kernel:
    """An explicit feature map whose inner products are, on average, an `RBF` or `Matern` kernel.

    Args:
        kernel: The kernel to approximate.
        inputs: The number of entries in a row of x.
        features: How many to make; an odd number is rounded up. The error falls as its root.
        key: A JAX random key.
    """
    if not isinstance(kernel, RBF | Matern):
        raise ValueError(f"random Fourier features need an RBF or Matern kernel, got {kernel!r}")
    kernel.validate()
    shape = check.count("inputs", inputs), -(-check.count("features", features) // 2)
    for_direction, for_tails = jax.random.split(check.key(key))
    frequencies = jax.random.normal(for_direction, shape, jnp.float32)
    if isinstance(kernel, Matern):  # its spectrum is Student's t with 2ν degrees of freedom
        frequencies /= jnp.sqrt(
            jax.random.gamma(for_tails, kernel.nu, (1, shape[1]), jnp.float32) / kernel.nu
        )
    return RandomFourier(kernel, frequencies)
