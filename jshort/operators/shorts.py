"""Effects that are chosen from the current operator: towards a short, or against a task."""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, eps, safe_rsqrt
from jshort.operators.effects import orthonormalize
from jshort.operators.leading import leading_eigenvectors
from jshort.operators.recursion import Trajectory, columns, recurse, start, task_operator, vetted
from jshort.operators.spectral import Matrix, Spectrum, is_positive, not_positive, root, rounding


def short(r: ArrayLike, basis: ArrayLike) -> Matrix:
    """The Anderson–Trapp short: the largest S ≤ R that vanishes on the span of `basis`'s columns.

    >>> print(jshort.short([[2.0, 1.0], [1.0, 1.0]], [0.0, 1.0]).round(6) + 0)
    [[1. 0.]
     [0. 0.]]
    """
    matrix = check.square("r", r)
    matrix, vectors = check.floats(matrix, columns(basis, len(matrix)))
    steps = _towards_short(vectors, jnp.ones(1, matrix.dtype), matrix)
    return check.require(steps.ok, steps.operators[1], lambda: not_positive("r"))


def short_gradually(
    basis: ArrayLike, strengths: ArrayLike, r0: ArrayLike | None = None
) -> Trajectory:
    """The effects Tₙ = cₙ·Proj(Rₙ^½ U), one for each of `strengths`, which lead to the short.

    With S = `short(r0, basis)`, the operators are S + (1 − c₁)⋯(1 − cₙ)(R₀ − S). Repeating the
    plain projection onto U leads there only if R₀ commutes with it.
    """
    vectors = check.rows("basis", basis, (1, 2))
    first = None if r0 is None else check.square("r0", r0, size=len(vectors))
    amounts = check.fraction("strengths", strengths, (1,))
    dtype = check.float_type(vectors, first)
    arguments = (check.cast(a, dtype) for a in (columns(vectors, len(vectors)), amounts, first))
    steps = _towards_short(*arguments)
    return check.require(steps.ok, steps, lambda: not_positive("r0"))


@compiled()
def _towards_short(basis: Array, strengths: Array, r0: Matrix | None) -> Trajectory:
    first, ok = start(r0, basis)
    directions = orthonormalize(basis)

    def effect(half: Matrix, strength: Array) -> Matrix:
        # A direction that R has already lost shows up as rounding error, not as zero.
        floor = (eps(half) * stop_gradient(jnp.sum(half**2, axis=0).max())) ** 0.5
        seen = orthonormalize(half @ directions, floor)
        return strength * seen @ seen.T

    valid = jnp.all((strengths >= 0) & (strengths <= 1))
    return vetted(recurse(effect, strengths, first), ok & valid)


def greedy(task: ArrayLike, steps: int, r0: ArrayLike | None = None) -> Trajectory:
    """At each step, the rank-one projection that removes the most task energy tr(B Rₙ).

    Args:
        task: A positive operator B, (d, d), such as a covariance; or a linear functional b, (d,).
        steps: How many. Once no energy is left, the effects are zero.
        r0: The first operator; the identity by default.

    >>> task = np.diag([1.0, 3.0])
    >>> print(jshort.greedy(task, 3).energy(task))
    [4. 1. 0. 0.]
    """
    operator = task_operator(task)
    first = None if r0 is None else check.square("r0", r0, size=len(operator))
    operator, first = check.floats(operator, first)
    result = _greedy(operator, first, check.count("steps", steps))
    return check.require(
        result.ok, result, lambda: not_positive("task" if start(first, operator)[1] else "r0")
    )


@compiled("steps")
def _greedy(task: Matrix, r0: Matrix | None, steps: int) -> Trajectory:
    """With uₙ the eigenvectors of R₀^½ B R₀^½, step n takes R₀^½ uₙuₙᵀ R₀^½ from R."""
    first, ok = start(r0, task)
    ok &= is_positive(task, Spectrum.of(task))
    if r0 is None:
        vectors = leading_eigenvectors(task, steps).T
        effects = vectors[:, :, None] * vectors[:, None]
        operators = jnp.concatenate([first[None], first[None] - jnp.cumsum(effects, axis=0)])
        return vetted(Trajectory(effects, operators, ok), ok)

    def effect(half: Matrix, image: Float[Array, " d"]) -> Matrix:
        """Rₙ^½ B R₀^½ uₙ is the leading eigenvector of Rₙ^½ B Rₙ^½."""
        w = half @ image
        w *= safe_rsqrt(w @ w, w @ w != 0)
        return jnp.outer(w, w)

    half = root(first, Spectrum.of(first).cut())
    floor = rounding(task) * stop_gradient(jnp.abs(task).max() * jnp.abs(first).max())
    images = task @ half @ leading_eigenvectors(half @ task @ half, steps, floor)
    return vetted(recurse(effect, images.T, first), ok)
