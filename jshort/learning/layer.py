"""Shorting as a layer inside a network."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, detached
from jshort._pytree import pytree
from jshort.operators.effects import orthonormalize, soft_projection


@pytree
class ShortingLayer:
    """Features ↦ R^½ features, where R = I − T for a learnable soft projection T.

    Both leaves are unconstrained, and a row costs O(d·k). Any chain of effects within k
    directions gives an R of this form.

    Attributes:
        directions: (d, k), orthonormalised in order when the layer is applied.
        log_odds: (k,), of each direction's strength. 0 leaves half of its weight.

    >>> layer = jshort.ShortingLayer(np.array([[0.0], [2.0]]), np.log([3.0]))
    >>> print(layer(np.array([1.0, 1.0])).round(3))
    [1.  0.5]
    """

    directions: Float[Array, "d k"]
    log_odds: Float[Array, " k"]

    @classmethod
    def init(cls, key: Array, features: int, rank: int) -> "ShortingLayer":
        """Random directions of about unit length, each half removed."""
        shape = check.count("features", features), check.count("rank", rank)
        return cls(jax.random.normal(key, shape) / features**0.5, jnp.zeros(rank))

    @property
    def remaining(self) -> Float[Array, " k"]:
        """The weight left on each direction."""
        return jax.nn.sigmoid(-self._arrays()[1])

    @property
    def effect(self) -> Float[Array, "d d"]:
        """T, as a dense matrix."""
        return soft_projection(self._arrays()[0], 1 - self.remaining)

    def __call__(self, features: ArrayLike) -> Float[Array, "... d"]:
        x = check.rows("features", features)
        directions, log_odds = self._arrays()
        if directions.shape != (x.shape[-1], len(log_odds)):
            raise ValueError(
                f"directions must have shape {(x.shape[-1], len(log_odds))} for these features "
                f"and log_odds, but has shape {directions.shape}"
            )
        dtype = check.float_type(x)
        return _apply(*(check.cast(a, dtype) for a in (detached(x), directions, log_odds)))

    def _arrays(self) -> tuple[Array, Array]:
        """Checked, and unwrapped if they are a framework's parameter objects."""
        return (
            check.numbers("directions", jnp.asarray(self.directions), (2,)),
            check.numbers("log_odds", jnp.asarray(self.log_odds), (1,)),
        )


@compiled()
def _apply(x: Array, directions: Array, log_odds: Array) -> Array:
    """R^½ = I − Q (I − √(1 − s)) Qᵀ, with the root taken in logarithms so that it never rounds."""
    q, taken = orthonormalize(directions), -jnp.expm1(jax.nn.log_sigmoid(-log_odds) / 2)
    return x - x @ q @ (taken[:, None] * q.T)
