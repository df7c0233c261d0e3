"""Means and centred scatters of explicit features, which add up over blocks of rows."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jshort._blocks import block_rows, split
from jshort._jax import compiled, constant, namespace
from jshort._pytree import pytree
from jshort.spaces.limits import FEATURES, check_dense
from jshort.spaces.space import centre, root_weights


@pytree
class Moments:
    """All that a fit needs to know of its rows. Values are the targets, then the columns."""

    count: Float[Array, ""]
    """Of the rows whose weight is not zero."""
    weight: Float[Array, ""]
    feature_mean: Float[Array, "p d"]
    value_mean: Float[Array, " v"]
    feature_scatter: Float[Array, "d d"]
    cross_scatter: Float[Array, "p d v"]
    value_scatter: Float[Array, "v v"]

    @classmethod
    def of(cls, features: Float[Array, "n p d"], values: Array, weights: Any) -> "Moments":
        """In NumPy if all the arrays are NumPy's."""
        (n, p, d), xp = features.shape, namespace(features, values, weights)
        value_mean, values = centre(values, weights)
        weights = xp.ones(n, features.dtype) if weights is None else weights

        # Centring exactly would take another pass. From a nearby origin, little is left to cancel.
        origin = constant(features[0] + xp.mean(features[:64] - features[:1], axis=0))
        scale, weight = root_weights(weights)[:, None], weights.sum()
        features = features - origin[None]
        features *= scale[:, None]
        sums = xp.tensordot(features, xp.hstack([values, scale]), (0, 0))
        shift = sums[..., -1] / xp.where(weight > 0, weight, 1)
        return cls(
            count=xp.sum(weights > 0, dtype=weights.dtype),
            weight=weight,
            feature_mean=origin + shift,
            value_mean=value_mean,
            feature_scatter=scatter(features.reshape(n * p, d)) - weight * shift.T @ shift,
            cross_scatter=sums[..., :-1],
            value_scatter=values.T @ values,
        )

    @classmethod
    def in_blocks(
        cls, features: Callable[[Array], Array], x: Array, values: Array, weights: Array | None
    ) -> "Moments":
        """The moments of `features(x)`, of which only one block exists at a time."""
        width = jax.eval_shape(features, x[:1]).shape[-1]
        check_dense(width, values.dtype, FEATURES)
        most = max(block_rows(width), 2048)

        def of_block(block: tuple) -> "Moments":
            return cls.of(features(block[0]), *block[1:])

        if len(x) <= most:
            return of_block((x, values, weights))
        weights = jnp.ones(len(x), values.dtype) if weights is None else weights
        blocks = *split((x, values), most), split(weights, most, zeros=True)
        like = jax.eval_shape(of_block, jax.tree.map(lambda a: a[0], blocks))
        empty = jax.tree.map(jnp.zeros_like, like)
        return jax.lax.scan(lambda m, b: (m + jax.checkpoint(of_block)(b), None), empty, blocks)[0]

    def mapped(self, matrix: Float[Array, "d j"]) -> "Moments":
        """The moments of `features @ matrix`."""
        return dataclasses.replace(
            self,
            feature_mean=self.feature_mean @ matrix,
            feature_scatter=matrix.T @ self.feature_scatter @ matrix,
            cross_scatter=matrix.T[None] @ self.cross_scatter,
        )

    @compiled()
    def converted(self, factor: Any, shift: Any) -> "Moments":
        """With the last values of every row times `factor`, plus `shift`."""
        before = len(self.value_mean) - len(factor), 0
        factor = jnp.pad(factor.astype(self.weight.dtype), before, constant_values=1)
        return dataclasses.replace(
            self,
            value_mean=self.value_mean * factor + jnp.pad(shift.astype(factor.dtype), before),
            cross_scatter=self.cross_scatter * factor[None, None],
            value_scatter=factor[:, None] * self.value_scatter * factor[None],
        )

    @compiled("width")
    def widened(self, places: Any, width: int) -> "Moments":
        """With `width` values, of which these are at `places` and the others were always zero."""
        spread = jax.nn.one_hot(places, width, dtype=self.weight.dtype)
        return dataclasses.replace(
            self,
            value_mean=self.value_mean @ spread,
            cross_scatter=self.cross_scatter @ spread[None],
            value_scatter=spread.T @ self.value_scatter @ spread,
        )

    @compiled()
    def total(self, counted: Array | None = None) -> "Moments":
        """The sum of moments that are stacked along a leading axis, where `counted` is not 0."""

        def add(total: Moments, item: tuple) -> tuple[Moments, None]:
            term = jax.tree.map(lambda a: jnp.where(item[1] != 0, a, 0), item[0])
            return total + term, None

        counted = jnp.ones_like(self.weight) if counted is None else counted
        empty = jax.tree.map(lambda a: jnp.zeros_like(a[0]), self)
        return jax.lax.scan(add, empty, (self, counted))[0]

    @compiled()
    def __add__(self, other: "Moments") -> "Moments":
        """Chan's update, in which nothing cancels however far the means are from zero."""
        weight = self.weight + other.weight
        share = other.weight / jnp.where(weight > 0, weight, 1)
        df, dv = other.feature_mean - self.feature_mean, other.value_mean - self.value_mean
        between = self.weight * share
        return Moments(
            count=self.count + other.count,
            weight=weight,
            feature_mean=self.feature_mean + share * df,
            value_mean=self.value_mean + share * dv,
            feature_scatter=self.feature_scatter + other.feature_scatter + between * df.T @ df,
            cross_scatter=self.cross_scatter
            + other.cross_scatter
            + between * df[..., None] * dv[None, None],
            value_scatter=self.value_scatter + other.value_scatter + between * jnp.outer(dv, dv),
        )


def scatter(rows: Float[Array, "n d"]) -> Float[Array, "d d"]:
    """rowsᵀ rows. XLA has no symmetric product, so a wide one is built from its upper blocks."""
    if isinstance(rows, np.ndarray):
        return rows.T @ rows
    panels = jnp.array_split(rows.T, min(max(rows.shape[1] // 240, 1), 4))
    upper = [[a @ b.T for b in panels[i:]] for i, a in enumerate(panels)]
    return jnp.block([[upper[j][i - j].T for j in range(i)] + row for i, row in enumerate(upper)])
