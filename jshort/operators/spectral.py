"""Functions of symmetric matrices, with derivatives that survive repeated eigenvalues.

`eigh` is never differentiated: its derivative divides by eigenvalue gaps, and the recursion
starts at I. Each rule instead states a linear equation for the tangent and solves it in the
eigenbasis. The equation can be differentiated again, which gives every higher order.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, eps, identity, poison, precise, safe_rsqrt, symmetric
from jshort._workarounds.compiler import keeping_rule
from jshort.operators import lapack

Matrix = Float[Array, "d d"]


class Spectrum(NamedTuple):
    """An eigendecomposition, held constant under differentiation."""

    values: Float[Array, " d"]
    vectors: Matrix

    @classmethod
    def of(cls, a: Matrix) -> "Spectrum":
        return cls(*lapack.eigh(stop_gradient(a)))

    def cut(self, floor: Array | float = 0.0) -> "Spectrum":
        """Set to zero the eigenvalues that are rounding error, or below `floor`."""
        noise = rounding(self.vectors) * self.values.max() + floor
        return self._replace(values=jnp.where(self.values > noise, self.values, 0))

    def compose(self, values: Array) -> Matrix:
        """The matrix with these eigenvectors and other eigenvalues."""
        return (self.vectors * values[None]) @ self.vectors.T

    def solve(
        self, operator: Callable[[Array], Array], inverse: Callable[[], Matrix], rhs: Matrix
    ) -> Matrix:
        """Solve operator(X) = rhs, where the operator scales each entry in this basis.

        `inverse` makes the reciprocal scales when they are needed, so that no scan stores them.
        """
        v = self.vectors
        solve = precise(lambda _, b: v @ (inverse() * (v.T @ b @ v)) @ v.T)
        return jax.lax.custom_linear_solve(operator, rhs, solve, symmetric=True)


def rounding(a: Array) -> float:
    """The error of an eigenvalue of `a`, relative to the largest."""
    return 4 * (1 + a.shape[-1] ** 0.5) * eps(a)


def slack(a: Array) -> float:
    """How far an input may break an inequality, relative to its size, and still be accepted."""
    return max(1e-6, 1000 * eps(a))


def is_symmetric(a: Matrix, size: Array | float) -> Array:
    """Loose on purpose: finite differences may nudge one entry, and the symmetric part is used."""
    return jnp.abs(a - a.T).max() <= 0.01 * size


def is_positive(a: Matrix, spectrum: Spectrum) -> Array:
    size = jnp.abs(spectrum.values).max()
    return is_symmetric(a, size) & (spectrum.values.min() >= -slack(a) * size)


def not_positive(name: str) -> ValueError:
    return ValueError(f"{name} must be symmetric and positive semidefinite")


@jax.custom_jvp
@precise
def root(a: Matrix, spectrum: Spectrum) -> Matrix:
    """a^½, given its cut spectrum."""
    return spectrum.compose(jnp.sqrt(spectrum.values))


@root.defjvp
@precise
def _root_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """S dS + dS S = dA. There is no derivative inside the null space, where we take 0."""
    (a, spectrum), (da, _) = primals, tangents
    s, roots = keeping_rule(root)(a, spectrum), jnp.sqrt(spectrum.values)

    def inverse() -> Matrix:
        sums = roots[:, None] + roots[None]
        return jnp.where(sums > 0, 1 / sums, 0)

    return s, spectrum.solve(lambda x: s @ x + x @ s, inverse, symmetric(da))


@jax.custom_jvp
@precise
def projector(a: Matrix, spectrum: Spectrum, chosen: Bool[Array, " d"]) -> Matrix:
    """The projection onto the chosen eigenvectors, which are all above or all below the rest."""
    return spectrum.compose(chosen.astype(a.dtype))


@projector.defjvp
@precise
def _projector_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """[A, P] = 0 and P² = P give [P, [A, dP]] + P dP + dP P − dP = [P, [P, dA]]."""
    (a, spectrum, chosen), (da, _, _) = primals, tangents
    p = keeping_rule(projector)(a, spectrum, chosen)
    w, c = spectrum.values, chosen.astype(a.dtype)
    scale = (c[:, None] - c[None]) * (w[:, None] - w[None]) + (c[:, None] + c[None] - 1)

    def bracket(left: Array, right: Array) -> Array:
        return left @ right - right @ left

    def operator(x: Array) -> Array:
        return bracket(p, bracket(symmetric(a), x)) + (p @ x + x @ p - x)

    return p, spectrum.solve(operator, lambda: 1 / scale, bracket(p, bracket(p, symmetric(da))))


@jax.custom_jvp
@precise
def inverse_root(a: Matrix, spectrum: Spectrum) -> Matrix:
    """The pseudo-inverse of a^½, given its cut spectrum."""
    return spectrum.compose(safe_rsqrt(spectrum.values, spectrum.values > 0))


@inverse_root.defjvp
@precise
def _inverse_root_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """With N the projection onto the null space, the function is (I − N) (A + cN)^−½."""
    (a, spectrum), (da, _) = primals, tangents
    zero = spectrum.values == 0
    c = jnp.where(zero.all(), 1, spectrum.values.max())
    filled = spectrum._replace(values=jnp.where(zero, c, spectrum.values))

    def regular(a: Array) -> Array:
        null = projector(a, spectrum, zero)
        return lapack.solve(root(a + c * null, filled), identity(a) - null)

    return keeping_rule(inverse_root)(a, spectrum), jax.jvp(regular, (a,), (da,))[1]


def sqrtm_psd(a: ArrayLike) -> Matrix:
    """The symmetric square root of a positive semidefinite matrix.

    Differentiable to any order, also at repeated eigenvalues. Eigenvalues at the level of
    rounding count as zero, and the derivative inside the null space is taken to be zero.

    >>> print(jshort.sqrtm_psd([[4.0, 0.0], [0.0, 0.0]]))
    [[2. 0.]
     [0. 0.]]
    """
    result, ok = _sqrtm_psd(*check.floats(check.square("a", a)))
    return check.require(ok, result, lambda: not_positive("a"))


@compiled()
def _sqrtm_psd(a: Matrix) -> tuple[Matrix, Array]:
    spectrum = Spectrum.of(a)
    ok = is_positive(a, spectrum)
    return poison(ok, root(a, spectrum.cut())), ok
