"""The approximate solver: the kernel as seen from a few landmarks, for any number of rows."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jshort import _checks as check
from jshort._blocks import spread_rows
from jshort._jax import eps, identity
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel, Rows
from jshort.kernels.expansion import Expansion
from jshort.operators.spectral import Spectrum, inverse_root
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.solvers.moments import Moments
from jshort.solvers.primal import Features, Primal
from jshort.spaces.limits import FEATURES, check_dense
from jshort.spaces.space import Space


@pytree
class Nystrom(Solver):
    """Fit on the explicit features K(x, L) K(L, L)^−½. Memory depends on the landmarks L alone.

    Attributes:
        landmarks: The points, or how many training rows to take: one at random from each of that
            many equal stretches, which suits sorted tables too. Duplicates change nothing.
        key: A JAX random key for that choice; a fixed choice by default.
    """

    landmarks: Any
    key: Array | None = None
    count: int | None = static(default=None)

    def __post_init__(self) -> None:
        # A count decides shapes, so it cannot stay a leaf.
        if self.count is None:
            counted = np.isscalar(self.landmarks)
            object.__setattr__(
                self, "count", check.count("landmarks", self.landmarks) if counted else 0
            )
            object.__setattr__(
                self, "landmarks", None if counted else check.rows("landmarks", self.landmarks)
            )

    def validate(self, x: Any) -> None:
        if self.key is not None:
            check.key(self.key)
        if self.landmarks is not None:
            check.rows_like("landmarks", self.landmarks, x.shape[1:], check.float_type(x))

    def through(self, encode: Callable[[Array], Array]) -> Solver:
        if self.landmarks is None:
            return self
        return dataclasses.replace(self, landmarks=encode(self.landmarks))

    def points(self, x: Any) -> Array:
        """The landmarks for the training rows `x`."""
        if self.landmarks is not None:
            return self.landmarks
        return x[spread_rows(len(x), min(self.count or 0, len(x)), self.key)]

    def space(self, kernel: Kernel, data: Data, intercept: bool) -> Space:
        features = Landmarks.of(kernel, self.points(data.x), data.x.shape[1:], data.dtype)
        return Primal.over(features, data, intercept)


@pytree
class Landmarks(Features):
    anchors: Rows
    whiten: Float[Array, "m m"]
    mild: Bool[Array, ""]
    """Whether K(L, L) is conditioned well enough to whiten a scatter, which squares it."""

    @classmethod
    def of(
        cls, kernel: Kernel, points: Array, row_shape: tuple[int, ...], dtype: Any
    ) -> "Landmarks":
        check_dense(len(points) * kernel.outputs, dtype, FEATURES)
        anchors = kernel.encode(points.reshape(-1, *row_shape), dtype)
        gram = kernel.gram(anchors, anchors)
        # A direction of pure rounding is a harmless faint feature, and a real one is worth keeping.
        values, vectors = Spectrum.of(gram)
        values = jnp.where(values > 4 * eps(gram) * values[-1], values, 0)
        spectrum = Spectrum(values, vectors)
        # Centring takes the largest eigenvalue out of the scatter.
        least, second = values.min(where=values > 0, initial=jnp.inf), values[-2:][0]
        mild = eps(gram) * (second / least) ** 2 < 1e-5
        return cls(kernel, row_shape, anchors, inverse_root(gram, spectrum), mild)

    def __call__(self, x: Array, dtype: Any) -> Array:
        return self._by_row(self.whiten @ self._columns(x, dtype))

    def moments(self, x: Array, values: Array, weights: Array | None) -> Moments:
        """Whitening the sums rather than each row, where that is safe, saves most of the work."""

        def features(x: Array) -> Array:
            columns = self._columns(x, values.dtype)
            return self._by_row(
                jax.lax.cond(self.mild, lambda: columns, lambda: self.whiten @ columns)
            )

        afterwards = jnp.where(self.mild, self.whiten, identity(self.whiten))
        return Moments.in_blocks(features, x, values, weights).mapped(afterwards)

    def directions(self, vectors: Array) -> Array:
        """A kernel's own features are projected onto the landmarks' span."""
        if not self.kernel.explicit or len(vectors) != self.anchors.shape[-1]:
            return vectors
        return self.whiten @ (self.anchors.reshape(-1, len(vectors)) @ vectors)

    def expansion(self, coef: Array, offset: Array) -> Expansion:
        return Expansion(self.kernel, self.anchors, self.whiten @ coef, offset, self.row_shape)

    def _columns(self, x: Array, dtype: Any) -> Float[Array, "m np"]:
        return self.kernel.gram(self.anchors, self.kernel.encode(x, dtype))

    def _by_row(self, columns: Float[Array, "m np"]) -> Float[Array, "n p m"]:
        return columns.T.reshape(-1, self.kernel.outputs, len(columns))
