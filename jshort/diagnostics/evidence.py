"""What held-out rows say of the leakage on new ones."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jshort._jax import safe_rsqrt
from jshort._pytree import pytree
from jshort.diagnostics.far import pulled_in
from jshort.diagnostics.leakage import NuisanceBasis

DEVIATIONS = 1.645
"""How far the bounds are from the estimate. The truth lies beyond each one time in twenty."""


@pytree
class Evidence:
    """For each of s mixtures of some predictions, and for each of their t outputs."""

    r2: Float[Array, "s t"]
    noise: Float[Array, "s t"]
    """The R² that sampling error alone would give: about rank / rows."""
    gaps: Float[Array, "k s t"]
    """Each group's difference from the other rows, in standard deviations."""
    rank: Float[Array, ""]

    @classmethod
    def of(
        cls,
        basis: NuisanceBasis,
        values: Float[Array, "n e t"],
        mix: Float[Array, "s e"],
        subjects: Int[Array, " n"] | None = None,
        size: Float[Array, " t"] | None = None,
    ) -> "Evidence":
        """From the values, or the same with the far ones pulled in, whichever shows more.

        Far values would otherwise hide a leak, by swelling the variance that it is a share of.
        Variation within the rounding error of `size` counts as none.
        """
        (n, e, t), q, (rank, freedom) = values.shape, basis.nuisance, basis.freedom
        pulled = pulled_in(values, basis.counted)
        size = jnp.abs(pulled).max(axis=(0, 1)) if size is None else size
        left = basis.residuals(jnp.concatenate([values, pulled], axis=2).reshape(n, -1))
        along = q.T @ left

        def squares(columns: Array) -> Float[Array, "s 2t"]:
            return mixed_squares(columns.reshape(len(columns), e, 2 * t), mix)

        total, explained = squares(left), squares(along)
        scale = basis.inverse_norm(total, jnp.tile(size, 2)[None])
        r2 = jnp.minimum(explained * scale**2, 1)
        # The sandwich cannot see the spread of a group with few rows, and the textbook can.
        textbook = rank * (total - explained) / jnp.maximum(freedom - rank, 1)
        sandwich = _sandwich(basis, left - q @ along, subjects, squares)
        noise = jnp.minimum(jnp.maximum(sandwich, textbook) * scale**2, 1)
        gaps = jnp.einsum("se,ket->kst", mix, (basis.contrasts.T @ left).reshape(-1, e, 2 * t))
        plain = jnp.greater(*jnp.split(r2 - noise, 2, axis=1))

        def chosen(both: Array) -> Array:
            first, second = jnp.split(both, 2, axis=-1)
            return jnp.where(jnp.broadcast_to(plain, first.shape), first, second)

        return cls(chosen(r2), chosen(noise), chosen(gaps * scale[None] * basis.weight**0.5), rank)

    @classmethod
    def of_columns(cls, basis: NuisanceBasis, values: Array, subjects: Any) -> "Evidence":
        """With nothing to mix, so that s is 1."""
        return cls.of(basis, values[:, None], jnp.ones((1, 1), values.dtype), subjects)

    def expected(self, removed: Any) -> Float[Array, "s t"]:
        """The leakage on new rows, if this share of the covariance was removed using these rows.

        Sampling error adds to a measured R², unless removal has cancelled it on these rows. Then it
        adds to that of new rows instead. No figure is below what the rows can resolve.
        """
        least = jnp.maximum(removed**2, jnp.maximum(self.rank, 1) ** -0.5) * self.noise
        return jnp.clip(self.r2 + (2 * removed - 1) * self.noise, least, 1)

    def bounds(self) -> tuple[Array, Array]:
        """A low and a high figure for new rows, from a normal fit to a noncentral χ."""
        along = self.noise / jnp.maximum(self.rank, 1)
        across, total = self.noise - along, self.r2 + self.noise
        margin = DEVIATIONS * _root(along * (1 - across / 2 * safe_rsqrt(total, total > 0) ** 2))
        low = jnp.maximum(_root(self.r2 - across) - margin, 0) ** 2
        return low, jnp.minimum((_root(self.r2 + across) + margin) ** 2, 1)


def mixed_squares(values: Float[Array, "n e t"], mix: Float[Array, "s e"]) -> Float[Array, "s t"]:
    """Each mixture's sum of squares over the rows, at a cost that does not grow with n × s."""
    products = jnp.sum(values[:, :, None] * values[:, None], axis=0)
    return jnp.maximum(jnp.einsum("se,sf,eft->st", mix, mix, products), 0)


def _sandwich(basis: NuisanceBasis, errors: Array, subjects: Any, squares: Callable) -> Array:
    """The sampling variance of covariances, with weights, unequal spreads and subjects counted."""
    q, (rank, units) = basis.nuisance, basis.freedom
    if subjects is None:
        total = squares(jnp.linalg.norm(jax.lax.stop_gradient(q), axis=1)[:, None] * errors)
    else:
        by_subject = functools.partial(
            jax.ops.segment_sum, segment_ids=subjects, num_segments=len(q)
        )
        units = jnp.sum(by_subject(basis.counted.astype(q.dtype)) > 0, dtype=q.dtype) - 1
        total = jax.lax.map(lambda z: squares(by_subject(z[:, None] * errors)), q.T).sum(axis=0)
    return total * units / jnp.maximum(units - rank, 1)


def _root(value: Array) -> Array:
    """0 where the value is not positive, with finite derivatives."""
    return value * safe_rsqrt(value, value > 0)
