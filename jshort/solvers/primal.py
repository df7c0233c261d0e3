"""The space of explicit features, which knows its rows only by their moments."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort._jax import eps, identity
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.kernels.expansion import Expansion
from jshort.operators import lapack
from jshort.operators.leading import leading_directions, leading_eigenvectors, scatter_factor
from jshort.operators.spectral import Spectrum
from jshort.solvers.data import Data
from jshort.solvers.moments import Moments
from jshort.spaces.gram import Gram
from jshort.spaces.space import ColumnMoments, Space, Span, Vectors
from jshort.spaces.system import Inverse, solve, tolerance
from jshort.subspaces.base import Subspace


@pytree
class Features:
    """The features of an explicit kernel."""

    kernel: Kernel
    row_shape: tuple[int, ...] = static()

    def __call__(self, x: Array, dtype: Any) -> Float[Array, "n p d"]:
        return self.kernel.encode(x, dtype)

    def moments(self, x: Array, values: Float[Array, "n v"], weights: Array | None) -> Moments:
        return Moments.in_blocks(lambda x: self(x, values.dtype), x, values, weights)

    @classmethod
    def if_fewer(cls, kernel: Kernel, data: Data) -> "Features | None":
        """The kernel's features, if it has explicit ones and they do not outnumber the rows."""
        if not kernel.explicit:
            return None
        row = jax.eval_shape(lambda k, x: k.encode(x, data.dtype), kernel, data.x[:1])
        few = row.shape[-1] <= len(data) * kernel.outputs
        return cls(kernel, data.x.shape[1:]) if few else None

    def directions(self, vectors: Array) -> Array:
        """Vectors as the user gives them, in these features."""
        return vectors

    def expansion(self, coef: Array, offset: Array) -> Expansion:
        return Expansion(self.kernel, None, coef, offset, self.row_shape)


@pytree
class Primal(Space):
    """Coefficients are weights on the features."""

    features: Features
    totals: Moments
    gram: Gram
    moments: ColumnMoments
    intercept: bool = static()

    @classmethod
    def of(
        cls, features: Features, totals: Moments, subspace: Subspace, intercept: bool
    ) -> "Primal":
        first = len(totals.value_mean) - sum(part.width for part in subspace.parts)
        mean, scatter = totals.value_mean[first:], totals.value_scatter[first:, first:]
        gram = Gram(totals.feature_scatter if intercept else _uncentred(totals))
        return cls(features, totals, gram, ColumnMoments(totals.weight, mean, scatter), intercept)

    @classmethod
    def over(cls, features: Features, data: Data, intercept: bool) -> "Primal":
        totals = features.moments(data.x, data.values(), data.weights)
        return cls.of(features, totals, data.subspace, intercept)

    @property
    def kernel(self) -> Kernel:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.features.kernel

    @property
    def _target_count(self) -> int:
        return len(self.totals.value_mean) - len(self.moments.mean)

    def covariances(self, combination: Array, outputs: Array) -> Vectors:
        cross = self.totals.cross_scatter[..., self._target_count :] @ combination
        return Vectors(jnp.einsum("pdk,pq->dkq", cross, outputs).reshape(cross.shape[1], -1))

    def directions(self, vectors: Array) -> Vectors:
        coef, width = self.features.directions(vectors), self.gram.shape[0]
        if len(coef) != width:
            raise ValueError(
                f"the directions have {len(coef)} rows, but there are {width} features"
            )
        return Vectors(coef)

    def principal(self, rank: int) -> Vectors:
        return Vectors(leading_eigenvectors(_uncentred(self.totals), rank))

    def differences(self, x: Array, moved: Array, rank: int | None) -> Vectors:
        steps = self.features(x, self.gram.dtype) - self.features(moved, self.gram.dtype)
        steps = steps.reshape(-1, steps.shape[-1])
        return Vectors(scatter_factor(steps) if rank is None else leading_directions(steps, rank))

    def span(self, parts: Sequence[Vectors]) -> Span:
        coef = jnp.hstack([part.coef for part in parts])
        return Span(Vectors(coef), coef, tuple(part.coef.shape[1] for part in parts))

    def spread(self) -> Array:
        return jnp.trace(self.totals.feature_scatter) / self.totals.count

    def spectrum(self, span: Span) -> Spectrum:
        """From the singular values, which resolve features in very different units."""
        (d, k), coef = span.coef.shape, stop_gradient(span.coef)
        _, singular, vt = lapack.svd(jnp.pad(coef, ((0, max(k - d, 0)), (0, 0))))
        largest = jnp.maximum(
            singular[0], jnp.sqrt(stop_gradient(self.spread()) * self.totals.count)
        )
        return Spectrum(jnp.where(singular > eps(coef) ** (2 / 3) * largest, singular**2, 0), vt.T)

    def fit(self, basis: Span, ridge: Array, inverse: Inverse) -> tuple[Vectors, Array, Array]:
        """With S = (ΦᵀΦ + λI)⁻¹, f₀ has weights SΦᵀy and g has weights λSQ."""
        totals, (p, d) = self.totals, self.totals.feature_mean.shape
        target_mean = totals.value_mean[: self._target_count].reshape(p, -1)
        t = target_mean.shape[1]
        cross = jnp.einsum("pdpt->dt", totals.cross_scatter[..., : p * t].reshape(p, d, p, t))
        if not self.intercept:
            cross += totals.weight * totals.feature_mean.T @ target_mean
        rhs = jnp.hstack([cross, basis.coef])
        solution, residual = solve(self.gram, ridge, inverse, rhs)
        # The residual cannot show the rounding of ΦᵀΦ itself, so add a sample of that.
        spread = jnp.sqrt(self.gram.diagonal())[:, None]
        rounding = eps(rhs) * jnp.linalg.norm(spread * solution, axis=0, keepdims=True)
        signs = np.random.default_rng(0).choice(np.array([-1, 1], rhs.dtype), (d, 1))
        residual = stop_gradient(residual + signs * spread * rounding)
        # The error in the norm of ΦᵀΦ + λI, which is the error of the fitted values.
        error, size = jnp.sum(residual * inverse(residual), 0), jnp.sum(rhs * solution, 0)
        ok = jnp.all(error <= tolerance(rhs) ** 2 * size)

        coef = solution.at[:, t:].multiply(ridge)
        if not self.intercept:
            return Vectors(coef), jnp.zeros((p, coef.shape[1]), coef.dtype), ok
        return Vectors(coef), (-totals.feature_mean @ coef).at[:, :t].add(target_mean), ok

    def uncertainty(
        self, x: Array, ridge: Array, inverse: Inverse
    ) -> tuple[Vectors, Array, Array | None]:
        """Σ(x, x′) = λ φ(x)ᵀ S φ(x′) + λ / n, where an intercept centres φ and adds the λ / n."""
        mean = self.totals.feature_mean * self.intercept
        (p, d), dtype = mean.shape, self.gram.dtype
        features = (self.features(x, dtype) - mean[None]).reshape(-1, d)
        rows = jnp.hstack([features, jnp.tile(jnp.eye(p, dtype=dtype), (len(x), 1))])
        few = len(rows) <= d + p
        slopes, constants = jnp.split(rows.T if few else identity(rows), [d])
        coef = ridge * solve(self.gram, ridge, inverse, slopes)[0]
        offset = self.intercept * ridge / self.totals.weight * constants - mean @ coef
        return Vectors(coef), offset, None if few else rows

    def target_norms(self) -> Array:
        totals, first = self.totals, self._target_count
        squares = totals.value_scatter.diagonal()[:first]
        squares += 0 if self.intercept else totals.weight * totals.value_mean[:first] ** 2
        return jnp.sqrt(stop_gradient(squares).reshape(self.kernel.outputs, -1).sum(axis=0))

    def noise(self, vectors: Vectors) -> Array:
        return jnp.zeros(vectors.coef.shape[1], vectors.coef.dtype)

    def expansion(self, vectors: Vectors, offset: Array | None = None) -> Expansion:
        if offset is None:
            offset = jnp.zeros((self.kernel.outputs, vectors.coef.shape[1]), vectors.coef.dtype)
        return self.features.expansion(vectors.coef, offset)

    def smoothed(self) -> Array:
        return self.gram.dense()


def _uncentred(totals: Moments) -> Array:
    return totals.feature_scatter + totals.weight * totals.feature_mean.T @ totals.feature_mean
