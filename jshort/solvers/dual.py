"""The dual space, in which a vector is a combination of training rows and of other points.

Weights enter as a scaling: with rows √wᵢ φ(xᵢ) and targets √wᵢ yᵢ the problem is unweighted.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort._blocks import length
from jshort._jax import eps, identity, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel, Rows
from jshort.kernels.expansion import Expansion
from jshort.operators import lapack
from jshort.operators.leading import leading_directions, leading_eigenvectors, scatter_factor
from jshort.operators.spectral import Spectrum, projector, rounding
from jshort.solvers.data import Data
from jshort.spaces.gram import Gram, Unstored
from jshort.spaces.limits import MAX_POOLED, PAIRS, POOLED, check_dense
from jshort.spaces.space import ColumnMoments, Space, Span, Vectors, centre, root_weights
from jshort.spaces.system import Inverse, solve, tolerance


@pytree
class Dual(Space):
    """Coefficients list the n·p scaled training rows first, then the points."""

    kernel: Kernel
    rows: Rows
    origin: Float[Array, "p d"] | None
    """The mean that was taken from explicit features, whose Gram matrix would cancel with it."""
    gram: Gram
    scale: Float[Array, " np"]
    targets: Float[Array, "np t"]
    target_mean: Float[Array, "p t"]
    columns: Float[Array, "n c"]
    moments: ColumnMoments
    intercept: bool = static()
    row_shape: tuple[int, ...] = static()

    @classmethod
    def of(cls, kernel: Kernel, data: Data, intercept: bool, store: bool = True) -> "Dual":
        rows, origin = kernel.encode(data.x, data.dtype), None
        if kernel.explicit and intercept:
            origin = stop_gradient(rows.mean(axis=0))
            rows = rows - origin[None]
        scalar, coupling = kernel.separate(data.dtype)
        matrix = Unstored(scalar, rows, data.dtype)
        gram = Gram(matrix.stored() if store else matrix, coupling)
        return cls.over(kernel, rows, origin, gram, data, intercept)

    @classmethod
    def over(
        cls,
        kernel: Kernel,
        rows: Rows,
        origin: Array | None,
        gram: Gram,
        data: Data,
        intercept: bool,
    ) -> "Dual":
        """The space for `data`, over an unweighted Gram matrix that is already computed."""
        n, p, weights = len(data), kernel.outputs, data.weights
        y = jnp.reshape(data.y, (n, p, t := data.y.size // (n * p)))
        scale = jnp.ones(n, gram.dtype) if weights is None else root_weights(weights)
        if weights is not None:
            gram = Gram(gram.matrix, gram.coupling, jnp.repeat(scale, gram.matrix.shape[0] // n))
        if intercept:
            target_mean, targets = centre(y, weights)
        else:
            target_mean = jnp.zeros((p, t), gram.dtype)
            targets = scale[:, None, None] * y
        mean, columns = centre(data.columns(), weights)
        return cls(
            kernel=kernel,
            rows=rows,
            origin=origin,
            gram=gram,
            scale=jnp.repeat(scale, p),
            targets=targets.reshape(n * p, t),
            target_mean=target_mean,
            columns=columns,
            moments=ColumnMoments(jnp.sum(scale**2), mean, columns.T @ columns),
            intercept=intercept,
            row_shape=data.x.shape[1:],
        )

    def covariances(self, combination: Array, outputs: Array) -> Vectors:
        return Vectors(jnp.kron(self.columns @ combination, outputs))

    def directions(self, vectors: Array) -> Vectors:
        if not self.kernel.explicit:
            raise ValueError(
                "subspaces.directions needs explicit features, from Linear or a FeatureMap; "
                "under other kernels, name the nuisance with covariates, groups or pairs"
            )
        (d, k), (_, p, width) = vectors.shape, self.rows.shape
        if d != width:
            raise ValueError(f"the directions have {d} rows, but there are {width} features")
        # With explicit features a vector is a point, which we make as long as a training row.
        lengths = jnp.sum(vectors**2, axis=0, keepdims=True)
        vectors *= jnp.sqrt(jnp.where(self.spread() > 0, self.spread(), 1))
        vectors *= safe_rsqrt(lengths, lengths != 0)
        points = jnp.broadcast_to(vectors.T[:, None], (k, p, d))
        return self._on_points(points, jnp.eye(k * p, dtype=vectors.dtype)[:, ::p])

    def principal(self, rank: int) -> Vectors:
        if self.origin is None:
            return Vectors(leading_eigenvectors(self.gram, rank))
        features = (self.rows + self.origin[None]).reshape(len(self.scale), -1)
        return self.directions(leading_directions(self.scale[:, None] * features, rank))

    def differences(self, x: Array, moved: Array, rank: int | None) -> Vectors:
        points = self.kernel.encode(jnp.concatenate([x, moved]), self.gram.dtype)
        if self.kernel.explicit:
            steps = jnp.subtract(*jnp.split(points, 2)).reshape(-1, points.shape[-1])
            if rank is not None:
                return self.directions(leading_directions(steps, rank))
            steps = scatter_factor(steps)
            even, squares = self.directions(steps), jnp.sum(steps**2, axis=0, keepdims=True)
            lengths = root_weights(squares / jnp.where(self.spread() > 0, self.spread(), 1))
            return Vectors(even.coef * lengths, even.points)
        check_dense(length(points) * self.kernel.outputs, self.gram.dtype, PAIRS)
        gram = self.kernel.gram(points, points)
        inner = jnp.subtract(*jnp.split(jnp.subtract(*jnp.split(gram, 2)), 2, axis=1))
        size = stop_gradient(gram.diagonal().mean())
        if rank is None:
            # A smooth kernel has directions of every faintness. Keep those that a fit can resolve.
            spectrum = Spectrum.of(inner).cut(4 * eps(inner) / tolerance(inner) * size)
            weights = projector(inner, spectrum, spectrum.values > 0)
        else:
            weights = leading_eigenvectors(inner, rank, 2 * rounding(inner) * size)
        return self._on_points(points, jnp.concatenate([weights, -weights]))

    def _on_points(self, points: Rows, weights: Array) -> Vectors:
        return Vectors(jnp.pad(weights, ((len(self.scale), 0), (0, 0))), points)

    def span(self, parts: Sequence[Vectors]) -> Span:
        size, sizes = len(self.scale), tuple(part.coef.shape[1] for part in parts)
        on_rows = jnp.hstack([part.coef[:size] for part in parts])
        if all(part.points is None for part in parts):
            return Span(Vectors(on_rows), self.gram @ on_rows, sizes)
        points = _concatenate(*(part.points for part in parts if part.points is not None))
        on_points = jax.scipy.linalg.block_diag(*(part.coef[size:] for part in parts))
        vectors = Vectors(jnp.concatenate([on_rows, on_points]), points)
        outside = self.scale[:, None] * self.kernel.apply(self.rows, points, on_points)
        at_points = self.kernel.apply(points, *self._anchored(vectors))
        values = jnp.concatenate([self.gram @ on_rows + outside, at_points])
        return Span(vectors, values, sizes, outside)

    def spread(self) -> Array:
        return self.gram.mean_diagonal()

    def spectrum(self, span: Span) -> Spectrum:
        spectrum = Spectrum.of(span.values.T @ span.coef)
        # Each inner product is a long sum, whose error adds to that of the eigenvalues.
        summing = 32 * eps(span.coef) * spectrum.values.max()
        return spectrum.cut(summing + 8 * eps(span.coef) * stop_gradient(self.spread()))

    def fit(self, basis: Span, ridge: Array, inverse: Inverse) -> tuple[Vectors, Array, Array]:
        """With M = (K + λI)⁻¹ and ψ(X) = Kα + E, g has coefficients M (λα − E) on the rows.

        That equals α − Mψ(X), but does not cancel.
        """
        size, (p, t) = len(self.scale), self.target_mean.shape
        on_rows, on_points = jnp.split(basis.coef, [size])
        sides = self.sides(basis)
        rhs = jnp.hstack(list(sides.values()))
        solution, residual = solve(self.gram, ridge, inverse, rhs)
        # The worst prediction is off by about three times the residual.
        ok = jnp.all(3 * _norms(residual) <= tolerance(rhs) * _norms(rhs))
        widths = [side.shape[1] for side in sides.values()]
        solved = dict(zip(sides, jax.lax.split(solution, widths, axis=1), strict=True))

        coef = jnp.hstack([solved["y"], ridge * solved["alpha"] - solved.get("outside", 0)])
        offset = jnp.zeros((p, coef.shape[1]), coef.dtype)
        if self.intercept:
            # An unpenalised intercept makes the coefficients of each fit sum to zero.
            ones = sides["ones"]
            sums = (ones.T @ coef).at[:, t:].add(-_beyond_rounding(ones, on_rows))
            offset = lapack.solve_positive(ones.T @ solved["ones"], sums)
            coef -= solved["ones"] @ offset
            offset = offset.at[:, :t].add(self.target_mean)
        coef = jnp.concatenate([coef, jnp.pad(on_points, ((0, 0), (t, 0)))])
        fitted = Vectors(coef, basis.vectors.points)
        return fitted, self._uncentred(fitted, offset), ok

    def uncertainty(self, x: Array, ridge: Array, inverse: Inverse) -> tuple[Vectors, Array, None]:
        """Σ(·, x) has the coefficients −M K(X, x) on the rows, and 1 on x itself."""
        p, dtype = self.kernel.outputs, self.gram.dtype
        check_dense(len(x) * p, dtype, POOLED, MAX_POOLED)
        points, ones = self.kernel.encode(x, dtype), self._ones()
        if self.origin is not None:
            points -= self.origin[None]
        cross = self.scale[:, None] * self.kernel.gram(self.rows, points)
        solution, _ = solve(self.gram, ridge, inverse, jnp.hstack([ones, -cross]))
        solved_ones, coef = jnp.split(solution, [p], axis=1)
        offset = jnp.zeros((p, coef.shape[1]), dtype)
        if self.intercept:
            sums = ones.T @ coef + jnp.tile(identity(ones), len(x))
            offset = lapack.solve_positive(ones.T @ solved_ones, sums)
            coef -= solved_ones @ offset
        vectors = Vectors(jnp.concatenate([coef, identity(coef)]), points)
        return vectors, self._uncentred(vectors, offset), None

    def _uncentred(self, vectors: Vectors, offset: Array) -> Array:
        """The offset for features that still have their mean."""
        if self.origin is None:
            return offset
        return offset - self.origin @ self.expansion(vectors).coef

    def target_norms(self) -> Array:
        return _norms(self.targets)

    def noise(self, vectors: Vectors) -> Array:
        sizes = self.spread() * jnp.sum(vectors.coef**2, axis=0)
        return stop_gradient(eps(sizes) / 4 * sizes)

    def expansion(self, vectors: Vectors, offset: Array | None = None) -> Expansion:
        anchors, coef = self._anchored(vectors)
        if offset is None:
            offset = jnp.zeros((self.kernel.outputs, coef.shape[1]), coef.dtype)
        if self.kernel.explicit:
            anchors, coef = None, anchors.reshape(len(coef), -1).T @ coef
        return Expansion(self.kernel, anchors, coef, offset, self.row_shape)

    def smoothed(self) -> Array:
        gram = self.gram.dense()
        if not self.intercept:
            return gram
        ones = self._ones() / jnp.sqrt(self.moments.weight)
        gram -= ones @ (ones.T @ gram)
        return gram - (gram @ ones) @ ones.T

    def sides(self, basis: Span) -> dict[str, Array]:
        """The columns that `fit` solves for, which are the same at every ridge."""
        sides = {"y": self.targets, "alpha": basis.coef[: len(self.scale)]}
        if basis.outside is not None:
            sides["outside"] = basis.outside
        if self.intercept:
            sides["ones"] = self._ones()
        return sides

    def _anchored(self, vectors: Vectors) -> tuple[Rows, Array]:
        """All the anchors, and the coefficients on them with the weights' scaling undone."""
        coef = vectors.coef.at[: len(self.scale)].multiply(self.scale[:, None])
        if vectors.points is None:
            return self.rows, coef
        return _concatenate(self.rows, vectors.points), coef

    def _ones(self) -> Float[Array, "np p"]:
        """The columns that the intercepts multiply."""
        eye = jnp.eye(self.kernel.outputs, dtype=self.scale.dtype)
        return self.scale[:, None] * jnp.tile(eye, (length(self.rows), 1))


def _concatenate(*rows: Rows) -> Rows:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *rows)


def _beyond_rounding(ones: Array, coef: Array) -> Array:
    """onesᵀ coef. It is zero for a centred nuisance, and the fit would divide its rounding by λ."""
    sums = ones.T @ coef
    rounded = jnp.abs(sums) <= 16 * eps(coef) * _norms(ones)[:, None] * _norms(coef)[None]
    return sums - stop_gradient(jnp.where(rounded, sums, 0))


def _norms(columns: Array) -> Array:
    return jnp.linalg.norm(stop_gradient(columns), axis=0)


def stored_size(kernel: Kernel, data: Data) -> int:
    """The side of the matrix that a dual space stores."""
    return len(data) * kernel.separate(data.dtype)[0].outputs
