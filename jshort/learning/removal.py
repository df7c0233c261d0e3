"""Well-conditioned parameters for how much of each part of a subspace to remove.

Part j, with basis Uⱼ, gets the effect Tⱼ = Qⱼ O (I + O)⁻¹ Qⱼᵀ, where Qⱼ is an orthonormal basis
of A^½Uⱼ for the current core A, and O ≥ 0 holds the odds of removal. That is an effect for any O,
and it adds LⱼLⱼᵀ to A⁻¹, with Lⱼ = Uⱼ (UⱼᵀAUⱼ)^−½ O^½. We carry L, because 1 − T rounds to zero
in float32 at just the strengths that matter.

Nothing happens to the fit until the odds reach 1/W, so they are measured in that unit.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from jshort import _checks as check
from jshort._jax import compiled, eps, identity
from jshort._pytree import pytree
from jshort.operators.effects import saturate
from jshort.operators.recursion import Trajectory, recurse
from jshort.operators.spectral import rounding
from jshort.ridge.model import Model
from jshort.ridge.path import Path
from jshort.ridge.problem import Problem


@pytree
class Removal:
    """One learnable effect for each part of a problem's subspace, chained by the recursion.

    Every leaf is an unconstrained parameter of order one, so any optimiser can train it.

    Attributes:
        log_odds: One for each part. At 0, about half of the part's influence on the fit is left.
        shapes: With `effects=True`, how the odds vary within each part.
    """

    log_odds: Float[Array, " parts"]
    shapes: Float[Array, "parts widest widest"] | None = None

    @classmethod
    def init(cls, problem: Problem, effects: bool = False) -> "Removal":
        """Half of each part removed. With `effects`, any effect on each part can be reached."""
        return cls.zeros(problem.reduced.layout.sizes, problem.task.dtype, effects)

    @classmethod
    def zeros(cls, sizes: tuple[int, ...], dtype: np.dtype, effects: bool) -> "Removal":
        shapes = jnp.zeros((len(sizes), max(sizes), max(sizes)), dtype) if effects else None
        return cls(jnp.zeros(len(sizes), dtype), shapes)

    def solve(self, problem: Problem) -> Model:
        """The model. In float32 this is more accurate than `problem.solve(self.core(problem))`."""
        model = self._solve(problem)
        return check.require(model.ok, model, problem.task.failure)

    @compiled()
    def core(self, problem: Problem) -> Float[Array, "k k"]:
        return _core(problem.reduced.guarded(self._penalty(problem)))

    @compiled()
    def effects(self, problem: Problem) -> Float[Array, "parts k k"]:
        """The effects, ready for `problem.path`."""

        def effect(root: Array, penalty: Array) -> Array:
            half = saturate(root @ penalty)
            return half @ half.T

        penalty = problem.reduced.guarded(self._penalty(problem))
        owned = np.repeat(
            np.eye(len(self.log_odds), dtype=penalty.dtype), problem.reduced.layout.sizes, axis=1
        )
        return recurse(effect, penalty[None] * owned[:, None], identity(penalty)).effects

    @compiled()
    def path(self, problem: Problem) -> Path:
        """`problem.path(self.effects(problem))`, but accurate in float32 at any strength."""
        sizes, penalty = problem.reduced.layout.sizes, self._penalty(problem)
        applied = np.repeat(np.tri(len(sizes) + 1, len(sizes), -1, penalty.dtype), sizes, axis=1)
        penalties = penalty[None] * applied[:, None]
        steps = Trajectory(
            self.effects(problem),
            jax.lax.map(lambda p: _core(problem.reduced.guarded(p)), penalties),
            jnp.array(True),
        )
        return Path.of(problem, steps, jax.lax.map(problem.reduced.for_penalty, penalties))

    @compiled()
    def remaining(self, problem: Problem) -> Float[Array, " parts"]:
        """The weight that each part's effect leaves: 1 − strength, averaged over its directions."""
        real = _real_columns(problem)
        left = jnp.sum(jax.lax.map(self._root_of_remaining, self._root_odds(problem)) ** 2, axis=2)
        return _mean(left, real, empty=1)

    @compiled()
    def _solve(self, problem: Problem) -> Model:
        return problem.model(problem.reduced.for_penalty(self._penalty(problem)))

    def _root_odds(self, problem: Problem) -> Float[Array, "parts widest widest"]:
        """C for each part, with O = CCᵀ."""
        layout, real = problem.reduced.layout, _real_columns(problem)
        if self.log_odds.shape != (len(layout.sizes),):
            raise ValueError(
                f"log_odds has shape {self.log_odds.shape}, for {len(layout.sizes)} parts"
            )
        turned, eye = layout.frame.T[None] @ layout.bases, identity(layout.bases)[None]
        w = turned.mT @ problem.reduced.w[None] @ turned + eye * (1 - real[:, None])

        def root_exp(log: Array) -> Array:
            # Past 1/eps nothing more can be seen to go, and rounding would leak into other parts.
            return jnp.exp(jnp.clip(log.astype(w.dtype), -60, -math.log(eps(w))) / 2)

        if self.shapes is None:
            log_w = _mean(jnp.log(w.diagonal(axis1=1, axis2=2)), real, empty=0)
            root = eye * (root_exp(self.log_odds) * jnp.exp(-log_w / 2))[:, None, None]
        else:
            shapes = self.shapes.astype(w.dtype)
            mixing = eye + jnp.tril(shapes, -1) / math.sqrt(w.shape[-1])
            sizes = root_exp(self.log_odds[:, None] + shapes.diagonal(axis1=1, axis2=2))
            root = jax.lax.map(
                lambda part: solve_triangular(jnp.linalg.cholesky(part[0]).T, part[1]),
                (w, mixing * sizes[:, None]),
            )
        return real[:, :, None] * root * real[:, None]

    def _root_of_remaining(self, root_odds: Array) -> Array:
        """D with DDᵀ = (I + O)⁻¹. A QR factorisation gives it without forming the odds."""
        eye = identity(root_odds)
        if self.shapes is None:
            return eye * jax.lax.rsqrt(1 + root_odds**2)
        lower_half = jnp.linalg.qr(jnp.concatenate([root_odds.T, eye]))[0][len(eye) :]
        return lower_half * jnp.sign(lower_half.diagonal())[None]

    def _penalties(self, problem: Problem) -> Float[Array, "parts k widest"]:
        """Lⱼ for each part. The scan carries a factor F of the core, A = FFᵀ."""
        bases, root_odds = problem.reduced.layout.bases, self._root_odds(problem)
        if len(bases) == 1:
            return bases @ root_odds

        def chain(factor: Array, part: tuple[Array, Array]) -> tuple[Array, Array]:
            basis, odds = part
            seen = factor.T @ basis
            # The floor covers directions that are padding, or that earlier parts took entirely.
            upper = jnp.linalg.cholesky(seen.T @ seen + rounding(seen) * identity(seen)).T
            whiten = solve_triangular(upper, identity(upper))
            q = seen @ whiten
            factor -= factor @ q @ (identity(q) - self._root_of_remaining(odds)) @ q.T
            return factor, basis @ whiten @ odds

        return jax.lax.scan(chain, identity(problem.reduced.w), (bases, root_odds))[1]

    def _penalty(self, problem: Problem) -> Float[Array, "k k"]:
        pairs = zip(self._penalties(problem), problem.reduced.layout.sizes, strict=True)
        return jnp.hstack([penalty[:, :size] for penalty, size in pairs])


@pytree
class Keep:
    """A fixed `keep` in the place of a `Removal`, as a single effect."""

    fraction: Float[Array, ""]

    def solve(self, problem: Problem) -> Model:
        return problem.keep(self.fraction)

    def path(self, problem: Problem) -> Path:
        return problem.keep_path(self.fraction[None])

    @compiled()
    def core(self, problem: Problem) -> Float[Array, "k k"]:
        return problem.reduced.core_for_keep(self.fraction)

    @compiled()
    def effects(self, problem: Problem) -> Float[Array, "1 k k"]:
        return (identity(problem.reduced.w) - self.core(problem))[None]

    @compiled()
    def remaining(self, problem: Problem) -> Float[Array, " parts"]:
        bases = problem.reduced.layout.bases
        left = jnp.sum(bases * (self.core(problem)[None] @ bases), axis=1)
        return _mean(left, _real_columns(problem), empty=1)


def _core(penalty: Array) -> Array:
    """(I + LLᵀ)⁻¹."""
    half = saturate(penalty)
    return identity(half) - half @ half.T


def _real_columns(problem: Problem) -> Float[Array, "parts widest"]:
    bases = problem.reduced.layout.bases
    return jnp.any(bases != 0, axis=1).astype(bases.dtype)


def _mean(values: Array, real: Array, empty: float) -> Array:
    count = real.sum(axis=1)
    return jnp.where(count > 0, jnp.sum(values * real, axis=1) / jnp.maximum(count, 1), empty)
