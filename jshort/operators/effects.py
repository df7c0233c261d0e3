"""Effects: symmetric matrices with 0 ≤ T ≤ I, which say what one step removes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, detached, eps, identity, poison, safe_rsqrt, symmetric
from jshort.operators import lapack
from jshort.operators.spectral import Matrix, Spectrum, is_symmetric, projector, rounding, slack


def is_effect(t: Matrix) -> Array:
    """0 ≤ T ≤ I exactly when T − T² ≥ 0, which a Cholesky factor tests far faster than eigh."""
    t = stop_gradient(t)
    s = symmetric(t)
    factor = lapack.cholesky(s - s @ s + slack(t) * identity(t))
    return is_symmetric(t, 1.0) & jnp.isfinite(factor[-1, -1])


def may_be_effect(t: Matrix) -> Array:
    """The diagonal of that test, which costs nothing beside a step."""
    return jnp.all(jnp.sum(t**2, axis=1) <= t.diagonal() + slack(t))


def not_effect(name: str, matrices: Array, symbol: str = "T") -> ValueError:
    """The error for a matrix, or a stack of them, that failed `is_effect`."""
    stack = np.asarray(matrices).reshape(-1, *matrices.shape[-2:])
    values = np.linalg.eigvalsh((stack + stack.mT) / 2)
    excess = np.maximum(-values, values - 1)
    if excess.max() > slack(matrices) / 2:
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        fault = f"has the eigenvalue {values[i, j]:.7g}"
    else:
        i, fault = np.abs(stack - stack.mT).max(axis=(1, 2)).argmax(), "is not symmetric"
    which = f"{name}[{i}]" if matrices.ndim == 3 else name
    return ValueError(f"{which} must satisfy 0 ≤ {symbol} ≤ I, but {fault}")


def orthonormalize(vectors: Float[Array, "d k"], floor: Array | float = 0.0) -> Float[Array, "d k"]:
    """Gram–Schmidt. A column that adds rounding error, or a length under `floor`, becomes zero."""

    def add(basis: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
        column, place = item
        least = jnp.maximum(floor**2, (8 * rounding(vectors)) ** 2 * (column @ column))
        for _ in range(2):  # the second pass restores what cancellation lost in the first
            column = column - basis @ (column @ basis)
        size = column @ column
        return basis + jnp.outer(column * safe_rsqrt(size, size > least), place), None

    return jax.lax.scan(add, jnp.zeros_like(vectors), (vectors.T, identity(vectors)))[0]


def saturate(y: Float[Array, "d m"]) -> Float[Array, "d m"]:
    """H with HHᵀ = Y (I + YᵀY)⁻¹ Yᵀ, which is an effect however large Y's columns are."""
    return jnp.linalg.qr(jnp.concatenate([y, identity(y)]))[0][: len(y)]


def soft_projection(directions: ArrayLike, strengths: ArrayLike) -> Matrix:
    """The effect Σ sⱼ qⱼqⱼᵀ, where q are the columns of `directions` orthonormalised in order.

    `directions` is (d, k) and `strengths` is (k,), in [0, 1]. A direction that lies in the span
    of earlier ones adds nothing.

    >>> print(jshort.soft_projection([[0.0], [3.0]], [0.5]))
    [[0.  0. ]
     [0.  0.5]]
    """
    vectors = check.numbers("directions", directions, (2,))
    amounts = check.fraction("strengths", strengths, (1,))
    if len(amounts) != vectors.shape[1]:
        raise ValueError(f"directions has {vectors.shape[1]} columns, strengths {len(amounts)}")
    return _soft_projection(*detached(check.floats(vectors, amounts)))


@compiled()
def _soft_projection(directions: Array, strengths: Array) -> Matrix:
    basis = orthonormalize(directions)
    return poison(jnp.all((strengths >= 0) & (strengths <= 1)), (basis * strengths[None]) @ basis.T)


def spectral_projector(a: ArrayLike, threshold: ArrayLike, softness: ArrayLike = 0.0) -> Matrix:
    """The projection onto the eigenvectors of `a` whose eigenvalues are `threshold` or more.

    With a positive `softness`, in the units of the eigenvalues, the effect is
    sigmoid((a − threshold) / softness) instead, and the threshold has a gradient.

    >>> print(jshort.spectral_projector([[3.0, 0.0], [0.0, 1.0]], 2.0))
    [[1. 0.]
     [0. 0.]]
    """
    (matrix,) = check.floats(check.square("a", a))
    level = check.cast(check.numbers("threshold", threshold, (0,)), matrix.dtype)
    width = check.cast(check.positive("softness", softness, zero=True), matrix.dtype)
    result, ok = _spectral_projector(matrix, level, width)
    return check.require(ok, result, lambda: ValueError("a must be symmetric"))


@compiled()
def _spectral_projector(a: Matrix, threshold: Array, softness: Array) -> tuple[Matrix, Array]:
    shifted = symmetric(a) - threshold * identity(a)
    is_soft = softness > eps(a) * jnp.linalg.norm(stop_gradient(shifted))

    def hard() -> Matrix:
        spectrum = Spectrum.of(a)
        noise = rounding(a) * jnp.abs(spectrum.values).max()
        return projector(a, spectrum, spectrum.values >= threshold - noise)

    def soft() -> Matrix:
        return _sigmoid(shifted / jnp.where(is_soft, softness, 1))

    ok = is_symmetric(a, jnp.abs(a).max()) & (softness >= 0)
    return poison(ok, jax.lax.cond(is_soft, soft, hard)), ok


def _sigmoid(x: Matrix) -> Matrix:
    """½(I + tanh(X/2)), from tanh(t) ≈ t by doubling: tanh(2t) = 2 tanh(t) / (1 + tanh²(t)).

    No eigenvectors appear, so derivatives of every order are right at ties.
    """
    doublings = jnp.finfo(x.dtype).bits // 2

    def double(_: int, t: Matrix) -> Matrix:
        return symmetric(2 * lapack.solve(identity(t) + t @ t, t))

    return (identity(x) + jax.lax.fori_loop(0, doublings, double, x / 2.0 ** (doublings + 1))) / 2
