"""Well-conditioned parameters for how much of each part of a subspace to remove.

Part j, with basis Uⱼ, gets the effect Tⱼ = Qⱼ O (I + O)⁻¹ Qⱼᵀ, where Qⱼ is an orthonormal basis
of A^½Uⱼ for the current core A, and O ≥ 0 holds the odds of removal. That is an effect for any O,
and it adds LⱼLⱼᵀ to A⁻¹, with Lⱼ = Uⱼ (UⱼᵀAUⱼ)^−½ O^½. We carry L, because 1 − T rounds to zero
in float32 at just the strengths that matter.

Nothing happens to the fit until the odds reach 1/W, so they are measured in that unit.

Graded pairs have Lⱼ = Δᵀ √(m / λ) and stand outside that chain. This is the fit with the pairs'
differences Δ as extra rows of target 0 and weight m. At log-odds 0 they weigh as much as the rows.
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
from jshort.ridge.path import Path, path_of
from jshort.ridge.plain import failure, model_for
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
        sizes, dtype = problem.reduced.layout.sizes, problem.ridge.dtype
        shapes = jnp.zeros((len(sizes), max(sizes), max(sizes)), dtype) if effects else None
        return cls(jnp.zeros(len(sizes), dtype), shapes)

    def solve(self, problem: Problem) -> Model:
        """The model. In float32 this is more accurate than `problem.solve(self.core(problem))`."""
        model = self._solve(problem)
        return check.require(model.ok, model, lambda: failure(problem))

    @compiled()
    def core(self, problem: Problem) -> Float[Array, "k k"]:
        """What the effects leave, for `problem.solve`."""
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
        return path_of(problem, steps, jax.lax.map(problem.reduced.for_penalty, penalties))

    @compiled()
    def remaining(self, problem: Problem) -> Float[Array, " parts"]:
        """The weight that each part's effect leaves: 1 − strength, averaged over its directions."""
        flat, penalties, shares = self._flat(problem), self._penalties(problem), []
        root_odds = dict(zip(flat, self._root_odds(problem), strict=True)) if flat else {}
        for j, basis in enumerate(problem.parts):
            if j in flat:
                left = self._root_of_remaining(root_odds[j])
            else:
                left = _root_of_core(basis.T @ penalties[j])
            size = basis.shape[1]
            shares.append(_mean(jnp.sum(left[:size] ** 2, axis=1), _is_real(basis), empty=1))
        return jnp.stack(shares)

    @compiled()
    def _solve(self, problem: Problem) -> Model:
        return model_for(problem, problem.reduced.for_penalty(self._penalty(problem)))

    def _flat(self, problem: Problem) -> list[int]:
        """The parts whose odds do not follow the lengths of their vectors."""
        parts = problem.reduced.layout.graded
        if self.log_odds.shape != (len(parts),):
            raise ValueError(f"log_odds has shape {self.log_odds.shape}, for {len(parts)} parts")
        return [j for j, graded in enumerate(parts) if self.shapes is not None or not graded]

    def _flat_bases(self, problem: Problem) -> Float[Array, "flat k widest"]:
        flat, layout = self._flat(problem), problem.reduced.layout
        return layout.bases[np.array(flat), :, : max(layout.sizes[j] for j in flat)]

    def _root_odds(self, problem: Problem) -> Float[Array, "flat widest widest"]:
        """C for each flat part, with O = CCᵀ."""
        bases, log_odds = self._flat_bases(problem), self.log_odds[np.array(self._flat(problem))]
        turned, eye = problem.reduced.layout.frame.T[None] @ bases, identity(bases)[None]
        real = _is_real(bases)
        w = turned.mT @ problem.reduced.w[None] @ turned + eye * (1 - real[:, None])
        if self.shapes is None:
            log_w = _mean(jnp.log(w.diagonal(axis1=1, axis2=2)), real, empty=0)
            root = eye * (_root_exp(log_odds, w) * jnp.exp(-log_w / 2))[:, None, None]
        else:
            shapes = self.shapes.astype(w.dtype)
            mixing = eye + jnp.tril(shapes, -1) / math.sqrt(w.shape[-1])
            sizes = _root_exp(log_odds[:, None] + shapes.diagonal(axis1=1, axis2=2), w)
            root = jax.lax.map(
                lambda part: solve_triangular(jnp.linalg.cholesky(part[0]).T, part[1]),
                (w, mixing * sizes[:, None]),
            )
        return real[:, :, None] * root * real[:, None]

    def _root_of_remaining(self, root_odds: Array) -> Array:
        if self.shapes is None:
            return identity(root_odds) * jax.lax.rsqrt(1 + root_odds**2)
        return _root_of_core(root_odds)

    def _chained(self, problem: Problem) -> Float[Array, "flat widest widest"]:
        """(UⱼᵀAUⱼ)^−½ Cⱼ for each flat part. The scan carries a factor F of the core, A = FFᵀ."""
        bases, root_odds = self._flat_bases(problem), self._root_odds(problem)
        if len(bases) == 1:
            return root_odds

        def chain(factor: Array, part: tuple[Array, Array]) -> tuple[Array, Array]:
            basis, odds = part
            seen = factor.T @ basis
            # The floor covers directions that are padding, or that earlier parts took entirely.
            upper = jnp.linalg.cholesky(seen.T @ seen + rounding(seen) * identity(seen)).T
            whiten = solve_triangular(upper, identity(upper))
            q = seen @ whiten
            factor -= factor @ q @ (identity(q) - self._root_of_remaining(odds)) @ q.T
            return factor, whiten @ odds

        return jax.lax.scan(chain, identity(problem.reduced.w), (bases, root_odds))[1]

    def _penalties(self, problem: Problem) -> list[Array]:
        """Lⱼ for each part."""
        return list(map(jnp.dot, penalty_columns(self, problem), penalty_roots(self, problem)))

    def _penalty(self, problem: Problem) -> Float[Array, "k k"]:
        return jnp.hstack(self._penalties(problem))


def penalty_columns(removal: Removal, problem: Problem) -> list[Array]:
    """Each Lⱼ is these columns, which the odds do not change, times one of `penalty_roots`."""
    flat, vectors = removal._flat(problem), problem.reduced.layout.own_vectors()
    return [basis if j in flat else vectors[j] for j, basis in enumerate(problem.parts)]


def penalty_roots(removal: Removal, problem: Problem) -> list[Array]:
    """A square matrix for each flat part, and a number for each graded one."""
    roots = list(_root_exp(removal.log_odds, problem.reduced.w) * jax.lax.rsqrt(problem.ridge))
    if flat := removal._flat(problem):
        for j, root in zip(flat, removal._chained(problem), strict=True):
            roots[j] = root[: problem.reduced.layout.sizes[j], : problem.reduced.layout.sizes[j]]
    return roots


@pytree
class Keep:
    """A fixed `keep` in the place of a `Removal`, as a single effect."""

    fraction: Float[Array, ""]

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
        return _mean(left, _is_real(bases), empty=1)


def _core(penalty: Array) -> Array:
    """(I + LLᵀ)⁻¹."""
    half = saturate(penalty)
    return identity(half) - half @ half.T


def _root_of_core(penalty: Array) -> Array:
    """D with DDᵀ = (I + LLᵀ)⁻¹. A QR factorisation gives it without forming LLᵀ."""
    lower_half = jnp.linalg.qr(jnp.concatenate([penalty.T, identity(penalty)]))[0][len(penalty) :]
    return lower_half * jnp.sign(lower_half.diagonal())[None]


def _root_exp(log: Array, like: Array) -> Array:
    # Past 1/eps nothing more can be seen to go, and rounding would leak into other parts.
    return jnp.exp(jnp.clip(log.astype(like.dtype), -60, -math.log(eps(like))) / 2)


def _is_real(bases: Array) -> Array:
    """1 for each column that is neither padding nor redundant."""
    return jnp.any(bases != 0, axis=-2).astype(bases.dtype)


def _mean(values: Array, real: Array, empty: float) -> Array:
    count = real.sum(axis=-1)
    return jnp.where(count > 0, jnp.sum(values * real, axis=-1) / jnp.maximum(count, 1), empty)
