"""The feature space of one fit: all that subspaces and ridge regression know about a solver."""

import abc
from collections.abc import Sequence

from jax import Array
from jaxtyping import Bool, Float

from jshort._jax import constant, namespace
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel, Rows
from jshort.kernels.expansion import Expansion
from jshort.operators.spectral import Spectrum
from jshort.spaces.gram import Gram
from jshort.spaces.system import Inverse


@pytree
class Vectors:
    """k vectors of the feature space, as coefficients on the space's own basis and on `points`."""

    coef: Float[Array, "m k"]
    points: Rows | None = None


@pytree
class Span:
    """The vectors of several parts, with what inner products need: ⟨vᵢ, f⟩ = valuesᵢ · f.coef."""

    vectors: Vectors
    values: Float[Array, "m k"]
    sizes: tuple[int, ...] = static()
    outside: Float[Array, "n k"] | None = None
    """The share of the points in the values at the training rows."""
    dropped: Float[Array, "m k"] | None = None
    """In a basis, the values for the share of each nuisance column that was taken for rounding."""

    @property
    def coef(self) -> Float[Array, "m k"]:
        return self.vectors.coef

    def mix(self, matrix: Float[Array, "k k"], dropped: Array | None = None) -> "Span":
        vectors = Vectors(self.coef @ matrix, self.vectors.points)
        outside = None if self.outside is None else self.outside @ matrix
        return Span(vectors, self.values @ matrix, self.sizes, outside, dropped)


@pytree
class ColumnMoments:
    """The weighted mean and the centred scatter of the numbers that a subspace has for each row."""

    weight: Float[Array, ""]
    mean: Float[Array, " c"]
    scatter: Float[Array, "c c"]


def centre(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """The weighted mean of the rows, and the rows less that mean and times √weight.

    Measuring from a row that counts makes a constant column exactly zero.
    """
    xp = namespace(values, weights)
    origin = constant(values[0 if weights is None else weights.argmax()])[None]
    shares = xp.ones(len(values), values.dtype) if weights is None else weights
    shifted, total = values - origin, shares.sum()
    mean = xp.tensordot(shares, shifted, 1)[None] / xp.where(total > 0, total, 1)
    scale = xp.expand_dims(root_weights(shares), tuple(range(1, values.ndim)))
    return (origin + mean)[0], (shifted - mean) * scale


def root_weights(weights: Array) -> Array:
    xp = namespace(weights)
    return xp.where(weights == 0, 0, xp.sqrt(xp.where(weights == 0, 1, weights)))


class Space(abc.ABC):
    """A kernel's feature space together with the training rows."""

    kernel: Kernel
    gram: Gram
    """The matrix to which the ridge is added."""
    moments: ColumnMoments
    intercept: bool

    @abc.abstractmethod
    def covariances(
        self, combination: Float[Array, "c k"], outputs: Float[Array, "p q"]
    ) -> Vectors:
        """The k·q vectors Σᵢ wᵢ zᵢⱼ V(xᵢ) eₐ, with z = (centred columns) `combination`."""

    @abc.abstractmethod
    def directions(self, vectors: Float[Array, "d k"]) -> Vectors:
        """Vectors given in explicit features."""

    @abc.abstractmethod
    def principal(self, rank: int) -> Vectors:
        """The leading eigenvectors of Σᵢ wᵢ φ(xᵢ) φ(xᵢ)ᵀ."""

    @abc.abstractmethod
    def differences(self, x: Array, moved: Array, rank: int | None) -> Vectors:
        """The leading directions of Δ = φ(x) − φ(moved) or, with no rank, V with VVᵀ = ΔᵀΔ.

        V is the differences themselves, unless they outnumber explicit features.
        """

    @abc.abstractmethod
    def span(self, parts: Sequence[Vectors]) -> Span:
        """All the vectors side by side, ready for inner products."""

    @abc.abstractmethod
    def spread(self) -> Array:
        """The squared length of a typical row's features."""

    @abc.abstractmethod
    def spectrum(self, span: Span) -> Spectrum:
        """Of the vectors' inner products, with zeros where rounding error is all there is."""

    @abc.abstractmethod
    def fit(
        self, basis: Span, ridge: Array, inverse: Inverse
    ) -> tuple[Vectors, Float[Array, "p t+k"], Bool[Array, ""]]:
        """The plain fit f₀ beside g = ψ − (the plain fit to ψ), their intercepts, and success."""

    @abc.abstractmethod
    def uncertainty(
        self, x: Array, ridge: Array, inverse: Inverse
    ) -> tuple[Vectors, Float[Array, "p r"], Float[Array, "mp r"] | None]:
        """Σ(·, x), the kernel less what the training rows explain of it, with its intercepts.

        It is how the plain fit responds to one more row at x. The third result combines r
        functions into those of the rows, and is None if there is already one for each.
        """

    @abc.abstractmethod
    def target_norms(self) -> Float[Array, " t"]:
        """The length of each scaled target, centred if there is an intercept."""

    @abc.abstractmethod
    def noise(self, vectors: Vectors) -> Float[Array, " k"]:
        """The absolute rounding error of each vector's squared length."""

    @abc.abstractmethod
    def expansion(self, vectors: Vectors, offset: Array | None = None) -> Expansion:
        """The functions x ↦ ⟨v, φ(x)⟩ + offset."""

    @abc.abstractmethod
    def smoothed(self) -> Array:
        """A matrix with the nonzero eigenvalues of the Gram matrix that the ridge shrinks."""
