"""The shorting recursion R ← R^½ (I − T) R^½."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, identity, is_traced, poison, symmetric
from jshort._pytree import pytree
from jshort.operators.effects import is_effect, may_be_effect, not_effect, orthonormalize
from jshort.operators.spectral import (
    Matrix,
    Spectrum,
    inverse_root,
    is_positive,
    not_positive,
    root,
    rounding,
)


@pytree
class Trajectory:
    """N steps of the recursion.

    Attributes:
        effects: T₁ … T_N, of shape (N, d, d).
        operators: R₀ … R_N, of shape (N + 1, d, d).
        ok: False if an input was invalid under a transform. The operators are then NaN.
    """

    effects: Float[Array, "N d d"]
    operators: Float[Array, "N+1 d d"]
    ok: Bool[Array, ""]

    @property
    def residuals(self) -> Float[Array, "N d d"]:
        """What each step removed: Rₙ − Rₙ₊₁ = Rₙ^½ Tₙ₊₁ Rₙ^½."""
        return -jnp.diff(self.operators, axis=-3)

    def energy(self, task: ArrayLike) -> Float[Array, " N+1"]:
        """tr(B Rₙ), for a task operator B of shape (d, d), or B = bbᵀ for a functional b, (d,)."""
        operator = task_operator(task, self.operators.shape[-1])
        return jnp.sum(self.operators * operator[None], axis=(-2, -1))

    def remaining(self, basis: ArrayLike) -> Float[Array, " N+1"]:
        """The largest weight ⟨u, Rₙu⟩ left on a unit vector in the span of `basis`'s columns.

        The effects have exhausted that subspace when this reaches 0.
        """
        return _remaining(*check.floats(self.operators, columns(basis, self.operators.shape[-1])))

    def norm(self, u: ArrayLike) -> Float[Array, " N+1"]:
        """√⟨u, Rₙ⁻¹u⟩, the norm of x ↦ ⟨u, φ(x)⟩ under Kₙ. It is infinite off the range of Rₙ."""
        vector = columns(check.numbers("u", u, (1,)), self.operators.shape[-1], "u")
        operators, vector = check.floats(self.operators, vector)
        return jnp.sqrt(squared_norms(operators, vector, jnp.sum(vector**2, axis=0))[:, 0])


def task_operator(task: ArrayLike, size: int | None = None) -> Matrix:
    array = check.numbers("task", task, (1, 2))
    return check.square("task", array[:, None] * array[None] if array.ndim == 1 else array, 2, size)


def columns(basis: ArrayLike, size: int, name: str = "basis") -> Float[Array, "d k"]:
    array = check.rows(name, basis, (1, 2))
    if len(array) != size:
        raise ValueError(f"{name} must have {size} rows, but has shape {array.shape}")
    return array.reshape(size, -1)


@compiled()
def _remaining(operators: Array, basis: Array) -> Array:
    q = orthonormalize(basis)
    return jnp.maximum(jnp.linalg.eigvalsh(q.T[None] @ operators @ q[None])[:, -1], 0)


@compiled()
def squared_norms(operators: Array, u: Float[Array, "d t"], sizes: Array) -> Float[Array, "N t"]:
    """⟨u, R⁻¹u⟩ for each operator and column. Rounding is judged against the squared `sizes`."""

    def under(r: Matrix) -> Array:
        spectrum = Spectrum.of(r).cut()
        outside = spectrum.compose((spectrum.values == 0).astype(r.dtype)) @ u
        in_range = jnp.sum(outside**2, axis=0) <= rounding(r) * sizes
        return jnp.where(in_range, jnp.sum((inverse_root(r, spectrum) @ u) ** 2, axis=0), jnp.inf)

    return jax.lax.map(under, operators)


def recurse(choose: Callable[[Matrix, Any], Matrix], inputs: Any, r0: Matrix) -> Trajectory:
    """Run the recursion with the effects `choose(Rₙ^½, inputs[n])`."""

    def advance(r: Matrix, item: Any) -> tuple[Matrix, tuple[Matrix, Matrix]]:
        half = root(r, Spectrum.of(r).cut())
        effect = choose(half, item)
        after = symmetric(half @ (identity(r) - effect) @ half)
        # If only rounding error is left it has no scale to be cut against later, so drop it now.
        nothing_left = after.diagonal().max() <= rounding(r) * r.diagonal().max()
        after -= stop_gradient(jnp.where(nothing_left, after, 0))
        return after, (effect, after)

    _, (effects, operators) = jax.lax.scan(advance, r0, inputs)
    return Trajectory(effects, jnp.concatenate([r0[None], operators]), jnp.array(True))


def start(r0: Matrix | None, like: Array) -> tuple[Matrix, Array]:
    """The first operator, which defaults to I, and whether it is positive."""
    if r0 is None:
        return jnp.eye(like.shape[-2], dtype=like.dtype), jnp.array(True)
    return r0, is_positive(r0, Spectrum.of(r0))


def vetted(steps: Trajectory, ok: Array) -> Trajectory:
    return Trajectory(steps.effects, poison(ok, steps.operators), ok)


@compiled("thorough")
def follow(effects: Float[Array, "N d d"], r0: Matrix | None, thorough: bool = True) -> Trajectory:
    """`trajectory` for arrays whose shapes are known to be right."""
    first, ok = start(r0, effects)
    steps = recurse(lambda _, effect: effect, effects, first)
    return vetted(steps, ok & jax.lax.map(is_effect if thorough else may_be_effect, effects).all())


def trajectory(effects: ArrayLike, r0: ArrayLike | None = None) -> Trajectory:
    """Apply `effects`, of shape (N, d, d), in turn to `r0`, which defaults to the identity.

    A plain call tests each effect in full. Traced effects get only a quick, necessary test.

    >>> t = jshort.trajectory([[[0.0, 0.0], [0.0, 0.5]]] * 2)
    >>> print(t.operators[:, 1, 1].round(2))
    [1.   0.5  0.25]
    """
    stack = check.square("effects", effects, ndim=3)
    first = None if r0 is None else check.square("r0", r0, size=stack.shape[-1])
    stack, first = check.floats(stack, first)
    steps = follow(stack, first, thorough=not is_traced(stack))
    return check.require(steps.ok, steps, lambda: _blame("r0", first, "effects", stack))


def step(r: ArrayLike, effect: ArrayLike) -> Matrix:
    """One step, R^½ (I − T) R^½, with the symmetric root.

    >>> print(jshort.step([[2.0, 1.0], [1.0, 1.0]], [[0.0, 0.0], [0.0, 1.0]]).round(3))
    [[1.8 0.6]
     [0.6 0.2]]
    """
    before = check.square("r", r)
    before, t = check.floats(before, check.square("effect", effect, size=len(before)))
    after, ok = _step(before, t)
    return check.require(ok, after, lambda: _blame("r", before, "effect", t))


@compiled()
def _step(r: Matrix, effect: Matrix) -> tuple[Matrix, Array]:
    steps = follow(effect[None], r)
    return steps.operators[1], steps.ok


def _blame(r_name: str, r: Matrix | None, effects_name: str, effects: Array) -> ValueError:
    return not_effect(effects_name, effects) if start(r, effects)[1] else not_positive(r_name)
