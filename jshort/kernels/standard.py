"""The standard kernels. Inputs of any shape are flattened to one row each."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jshort import _checks as check
from jshort._jax import safe_rsqrt
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.kernels.distance import absolute_distances, squared_distances


@pytree
class Linear(Kernel):
    """xᵀx′. Its features are the inputs, so fits on many rows use the primal.

    With `blocks=p`, each input is a matrix V(x)ᵀ of shape (p, d), and the kernel V(x)ᵀV(x′) has
    p outputs.
    """

    blocks: int = static(default=1)

    @property
    def outputs(self) -> int:
        return self.blocks

    @property
    def explicit(self) -> bool:
        return True

    def encode(self, x: Array, dtype: Any) -> Array:
        if self.blocks > 1 and (x.ndim != 3 or x.shape[1] != self.blocks):
            raise ValueError(f"expected features of shape (n, {self.blocks}, d), got {x.shape}")
        return check.cast(x.reshape(len(x), self.blocks, -1), dtype)

    def gram(self, a: Array, b: Array) -> Array:
        return a.reshape(-1, a.shape[-1]) @ b.reshape(-1, b.shape[-1]).T


@pytree
class Stationary(Kernel):
    """A function of x − x′, with one lengthscale or one for each feature."""

    lengthscale: Any = 1.0

    def hyperparameters(self) -> dict[str, Any]:
        return {"lengthscale": self.lengthscale}

    def rates(self, rows: Array) -> Array:
        """1/ℓ for each feature."""
        scale = jnp.asarray(self.lengthscale, rows.dtype)
        if scale.size not in (1, rows.shape[1]):
            raise ValueError(f"lengthscale has {scale.size} entries for {rows.shape[1]} features")
        return jnp.broadcast_to(1 / scale, rows.shape[1:])


@pytree
class RBF(Stationary):
    """exp(−r² / 2ℓ²). The lengthscale ℓ is a number, or one for each feature.

    >>> print(kernels.RBF(1.0)([[5000.0]], [[5000.5]]).round(4))
    [[0.8825]]
    """

    def gram(self, a: Array, b: Array) -> Array:
        return jnp.exp(-0.5 * squared_distances(a, b, self.rates(a) ** 2))


@pytree
class Matern(Stationary):
    """The Matérn kernel of Euclidean distance, with smoothness `nu` of 0.5, 1.5 or 2.5."""

    nu: float = static(default=1.5)

    def validate(self) -> None:
        super().validate()
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, got {self.nu!r}")

    def gram(self, a: Array, b: Array) -> Array:
        squared = 2 * self.nu * squared_distances(a, b, self.rates(a) ** 2)
        r = jnp.sqrt(jnp.where(squared == 0, 1, squared))
        # The root has no derivative at 0, where the Taylor series in r² takes over.
        polynomial, slope = {
            0.5: (1, 0),
            1.5: (1 + r, 1 / 2),
            2.5: (1 + r + squared / 3, 1 / 6),
        }[self.nu]
        return jnp.where(squared == 0, 1 - slope * squared, polynomial * jnp.exp(-r))


@pytree
class Laplacian(Stationary):
    """exp(−‖x − x′‖₁ / ℓ), scikit-learn's kernel of that name. It is not `Matern` with nu = 0.5."""

    def gram(self, a: Array, b: Array) -> Array:
        return jnp.exp(-absolute_distances(a, b, self.rates(a)))


@pytree
class Cosine(Linear):
    """The cosine of the angle between x and x′, and 0 if either is zero."""

    def encode(self, x: Array, dtype: Any) -> Array:
        rows = super().encode(x, dtype)
        squares = jnp.sum(rows**2, axis=-1, keepdims=True)
        return rows * safe_rsqrt(squares, squares != 0)


@pytree
class Polynomial(Kernel):
    """(xᵀx′ + offset)^degree."""

    degree: int = static(default=2)
    offset: Any = 1.0

    def hyperparameters(self) -> dict[str, Any]:
        return {"offset": self.offset}

    def validate(self) -> None:
        check.count("degree", self.degree)
        check.positive("offset", self.offset, zero=True)

    def gram(self, a: Array, b: Array) -> Array:
        return (a @ b.T + jnp.asarray(self.offset, a.dtype)) ** self.degree
