"""How much of a prediction a nuisance explains."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, eps, safe_rsqrt
from jshort._pytree import pytree
from jshort.operators.spectral import Spectrum, inverse_root
from jshort.spaces.space import ColumnMoments, centre
from jshort.subspaces.base import Subspace, Union
from jshort.subspaces.nuisance import Groups, check_rows, combination, nuisances
from jshort.subspaces.reading import infer

MEASURABLE = 30
"""The fewest rows on which a group's mean is judged."""


@pytree
class NuisanceBasis:
    """Orthonormal centred columns for a nuisance, and for what it is conditioned on."""

    nuisance: Float[Array, "n k"]
    given: Float[Array, "n g"]
    contrasts: Float[Array, "n k"]
    """Inner products with these give each group's difference from the other rows."""
    measurable: Bool[Array, " k"]
    """Which columns are groups with enough rows, in them and outside them, to judge a gap."""
    weights: Float[Array, " n"] | None

    @classmethod
    def of(
        cls, subspace: Subspace, n: int, dtype: Any, weights: Array | None = None
    ) -> "NuisanceBasis":
        parts = nuisances(subspace)
        given = tuple(g for part in parts if part.given is not None for g in nuisances(part.given))
        conditioned = Union(
            tuple(part.conditioned(Union(given) if given else None) for part in parts)
        )
        preserved = jnp.zeros((n, 0), dtype)
        if given:
            preserved = _orthonormal(_standardised(Union(given), n, dtype, weights)[0])
        z, mix = _standardised(conditioned, n, dtype, weights)
        counted = jnp.ones(n, dtype) if weights is None else (weights > 0).astype(dtype)
        sizes = jnp.concatenate(
            [counted @ p.numbers(dtype) * int(isinstance(p, Groups)) for p in parts]
        )
        measurable = (sizes >= MEASURABLE) & (counted.sum() - sizes >= MEASURABLE)
        places = [at for _, at in conditioned.located()]
        # A column's own entry in its combination is 1 / ‖indicator‖, which makes z a contrast.
        own = np.concatenate(
            [at.start + np.arange(p.size) for p, at in zip(parts, places, strict=True)]
        )
        contrasts = z * mix[own, np.arange(len(own))][None]
        return cls(_orthonormal(z), preserved, contrasts, measurable, weights)

    @property
    def freedom(self) -> tuple[Array, Array]:
        """The degrees of freedom of the nuisance, and those left by the mean and `given`."""
        rank, taken = (jnp.round(jnp.sum(basis**2)) for basis in (self.nuisance, self.given))
        return rank, self.counted.sum(dtype=rank.dtype) - 1 - taken

    def residuals(self, values: Float[Array, "n t"]) -> Float[Array, "n t"]:
        """`values` less their fit on a constant and `given`, scaled by the root of the weights."""
        centred = centre(values, self.weights)[1]
        return centred - self.given @ (self.given.T @ centred)

    def explained(self, values: Float[Array, "n t"]) -> Float[Array, " t"]:
        """The variance of each column that the nuisance explains."""
        return jnp.sum((self.nuisance.T @ self.residuals(values)) ** 2, axis=0) / self.weight

    def inverse_norm(self, squares: Array, size: Array) -> Array:
        """From the `residuals`' sum of squares. It is 0 for no more than the rounding of `size`."""
        return safe_rsqrt(squares, ~(squares <= self.weight * (8 * eps(squares) * size) ** 2))

    @property
    def counted(self) -> Bool[Array, " n"]:
        return jnp.ones(len(self.nuisance), bool) if self.weights is None else self.weights > 0

    @property
    def weight(self) -> Any:
        return len(self.nuisance) if self.weights is None else self.weights.sum()

    def worst(self, gaps: Float[Array, "k t"]) -> Float[Array, " t"]:
        """The largest gap of a measurable group, and infinite if there is no such group."""
        largest = jnp.abs(gaps).max(axis=0, where=self.measurable[:, None], initial=0)
        return jnp.where(self.measurable.any(), largest, jnp.inf)

    @property
    def chance(self) -> Array:
        """The R² to expect of values that have nothing to do with the nuisance."""
        rank, freedom = self.freedom
        return rank / jnp.maximum(freedom, 1e-9)

    def adjusted(self, r2: Array) -> Array:
        """R² less what chance explains, and NaN if the nuisance would fit any values."""
        return jnp.where(self.chance < 1, jnp.clip(1 - (1 - r2) / (1 - self.chance), 0, 1), jnp.nan)


def leakage(predictions: ArrayLike, z: Any, given: Any = None) -> Float[Array, ""]:
    """The adjusted R² of predictions regressed on a nuisance, for the output where it is worst.

    It is 0 for constant predictions, and never negative. Measure it on held-out rows: shorting
    makes it 0 on the training rows by construction.

    Args:
        predictions: (n,) or (n, outputs).
        z: Floats are numbers; text, booleans and categoricals are groups. Integers with more
            than two values are refused as ambiguous. `subspaces.covariates`, `subspaces.groups`
            and their sums say which is meant.
        given: Read likewise, and regressed out of both. The result is then a partial R².

    >>> print(jshort.leakage([1.0, 1.0, 3.0, 3.0], ["a", "a", "b", "b"]).round(3))
    1.0
    """
    values, nuisance = check.rows("predictions", predictions, (1, 2)), infer("z", z, given)
    check_rows("z", nuisance, predictions=values)
    if isinstance(values, np.ndarray) and values.itemsize > check.float_type(values).itemsize:
        # The origin does not matter, and float32 might round the variation around it away.
        varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
        values = (values - values.mean(axis=0)) * varies
    result = _leakage(check.floats(values)[0], nuisance.unnamed())
    return check.require(result >= 0, result, lambda: too_few_rows(len(values)))


def too_few_rows(n: int) -> ValueError:
    return ValueError(f"{n} rows are too few to measure leakage: the nuisance fits them exactly")


@compiled()
def _leakage(values: Array, nuisance: Subspace) -> Array:
    basis = NuisanceBasis.of(nuisance, len(values), values.dtype)
    columns = values.reshape(len(values), -1)
    left = basis.residuals(columns)
    scale = basis.inverse_norm(jnp.sum(left**2, axis=0), jnp.abs(columns).max(axis=0))
    return basis.adjusted(jnp.max(jnp.sum((basis.nuisance.T @ left) ** 2, axis=0) * scale**2))


def _standardised(
    subspace: Subspace, n: int, dtype: Any, weights: Array | None
) -> tuple[Array, Array]:
    """The nuisance's unit columns, and the combination that gave them."""
    mean, columns = centre(subspace.columns(n, dtype), weights)
    total = jnp.asarray(n, dtype) if weights is None else weights.sum()
    mix = combination(subspace, ColumnMoments(total, mean, columns.T @ columns))
    return columns @ mix, mix


def _orthonormal(z: Array) -> Array:
    inner = z.T @ z
    return z @ inverse_root(inner, Spectrum.of(inner).cut(32 * eps(z)))
