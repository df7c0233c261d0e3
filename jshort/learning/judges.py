"""Three ways to measure a removal on rows that it did not see, each at the cost of small algebra.

Below, f₀ is the plain fit, H = g V R is what the penalty can take from it at the judged rows, and
P z = s is the penalty's system. Σ is the kernel less what the training rows explain of it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import Array
from jaxtyping import Float

from jshort._blocks import spread_rows
from jshort._jax import eps, identity, poison, safe_rsqrt, symmetric
from jshort._pytree import pytree
from jshort.kernels.expansion import Expansion
from jshort.learning.held_out import HeldOut
from jshort.learning.penalty import Columns, Penalty
from jshort.operators import lapack
from jshort.operators.spectral import Spectrum, inverse_root
from jshort.ridge.plain import training_rows
from jshort.ridge.problem import Problem
from jshort.spaces.space import Space
from jshort.spaces.system import Inverse, tolerance
from jshort.subspaces.geometric import Pairs

MOST_LEFT_OUT = 512
"""The most training rows, and the most pairs, whose leave-one-out loss is measured."""


class Verdict(NamedTuple):
    loss: Float[Array, ""]
    predictions: Float[Array, "draws m ..."]
    """Those that the loss was measured on, each from a fit without its row."""
    correction: Float[Array, "k+r t"]
    """What the model takes from f₀: μ for the functions g, then any amounts of Σ(·, x)."""
    pull: Float[Array, "k t"] | float = 0.0
    """What pooled rows add to the model's component in the subspace."""


@pytree
class Uncertainty:
    """`Space.uncertainty`, evaluated at its own rows, where Σ = `values` `mix`ᵀ."""

    functions: Expansion
    values: Float[Array, "m p r"]
    mix: Float[Array, "mp r"] | None
    noise: Float[Array, " r"]

    @classmethod
    def at(cls, x: Array, problem: Problem, space: Space, inverse: Inverse) -> "Uncertainty":
        vectors, offset, mix = space.uncertainty(x, problem.ridge, inverse)
        functions = space.expansion(vectors, offset)
        return cls(functions, functions.evaluate(x), mix, space.noise(vectors))

    def room(self, trust: Float[Array, "m 1 1"]) -> Float[Array, "m p p"]:
        """One less the leverage, if these are training rows. NaN if rounding has swamped it."""
        mix = identity(self.values) if self.mix is None else self.mix
        leverage = trust * _outer(self.values, mix.reshape(self.values.shape))
        room = identity(leverage)[None] - leverage
        noise = eps(room) + trust[:, 0] * (mix**2 @ self.noise).reshape(len(room), -1)
        return poison(jnp.all(tolerance(room) * room.diagonal(axis1=1, axis2=2) > noise), room)


@pytree
class Apart:
    """Validation rows that stay out of the fit."""

    rows: HeldOut
    plain: Array
    shift: Float[Array, "m p k"]

    @classmethod
    def of(cls, problem: Problem, columns: Columns, rows: HeldOut) -> "Apart":
        plain, g = _values(problem, rows.x)
        return cls(rows, plain.reshape(-1, *problem.output_shape), g @ columns.vectors)

    def __call__(self, columns: Columns, penalty: Penalty, log_weight: Array | None) -> Verdict:
        amounts = penalty.amounts(lapack.solve_positive(penalty.matrix, penalty.side))
        predictions = self.plain - (self.shift @ amounts).reshape(self.plain.shape)
        return Verdict(self.rows.measure(predictions), predictions[None], columns.vectors @ amounts)


@pytree
class Pooled:
    """Validation rows that join the fit with a weight w, and are left out of it one at a time.

    With A = (Σ + λ/w)⁻¹ on these rows and r = y − f₀, the fit is f₀ − Hz + Σa, where

        (P − HᵀAH) z = s + HᵀA r,    a = A (r + Hz),

    and row i's held-out error is aᵢ over the i-th diagonal entry of A + AH (P − HᵀAH)⁻¹ HᵀA.
    Σ = E diag(values) Eᵀ is found once, so that another w costs only products.
    """

    rows: HeldOut
    targets: Array
    values: Float[Array, " r"]
    vectors: Float[Array, "m p r"]
    errors: Float[Array, "m p t"]
    g: Float[Array, "r k"]
    """In the basis E, as is `shift`, which is gV."""
    shift: Float[Array, "r k"]
    turn: Float[Array, "r r"]
    """From the basis E to the functions of `Uncertainty`."""
    ridge: Array
    usual_weight: Array
    """At a log-weight of 0, these rows together weigh a third as much as the training rows."""

    @classmethod
    def of(cls, problem: Problem, columns: Columns, rows: HeldOut, sigma: Uncertainty) -> "Pooled":
        data, (m, p, r) = training_rows(problem), sigma.values.shape
        plain, g = _values(problem, rows.x)
        matrix, targets = sigma.values.reshape(-1, r), rows.targets(data)
        if sigma.mix is None:
            values, turn = lapack.eigh(symmetric(matrix))
            vectors = turn
        else:
            basis, upper = lapack.qr(sigma.mix)
            values, inner = lapack.eigh(symmetric(basis.T @ matrix @ upper.T))
            vectors, turn = basis @ inner, upper.T @ inner
        # No weight is so large that the fit could follow the rounding error of Σ.
        noise = 10 * jnp.linalg.norm(sigma.noise) + 32 * eps(values) * values[-1]
        g = vectors.T @ g.reshape(m * p, -1)
        return cls(
            rows=rows,
            targets=targets,
            values=jnp.maximum(values, 0) + noise,
            vectors=vectors.reshape(m, p, r),
            errors=targets.reshape(plain.shape) - plain,
            g=g,
            shift=g @ columns.vectors,
            turn=turn,
            ridge=problem.ridge,
            usual_weight=data.row_weights().sum() / (3 * m),
        )

    def weight(self, log_weight: Array | None) -> Array:
        assert log_weight is not None
        return self.usual_weight * jnp.exp(log_weight)

    def __call__(self, columns: Columns, penalty: Penalty, log_weight: Array | None) -> Verdict:
        e, slack = self.vectors, self.ridge / self.weight(log_weight)
        inverse = 1 / (self.values + slack)[:, None]
        h, r = penalty.scale(self.shift), jnp.einsum("mpr,mpt->rt", e, self.errors)
        pulled = e @ (inverse * h)
        z, blocks = _solved(
            penalty.matrix - h.T @ (inverse * h), penalty.side + h.T @ (inverse * r), pulled
        )
        turned = inverse * (r + h @ z)
        a, blocks = e @ turned, blocks + _outer(e * inverse.T[None], e)
        if len(r) < e.shape[0] * e.shape[1]:  # Σ is zero outside E
            a += (self.errors - e @ r) / slack
            blocks += (identity(blocks)[None] - _outer(e, e)) / slack
        predictions = self.targets - lapack.solve_positive(blocks, a).reshape(self.targets.shape)
        correction = jnp.concatenate([columns.vectors @ penalty.amounts(z), -self.turn @ turned])
        loss, pull = self.rows.measure(predictions), self.g.T @ turned
        return Verdict(loss, predictions[None], correction, pull)


@pytree
class LeftOut:
    """No validation rows: each training row, and each graded pair, is left out in turn.

    A pair is a row of target 0, so its held-out error is how far the prediction would move on a
    pair that the fit never saw. The loss is that of the rows' held-out predictions, moved that
    far in either direction. For squared error, that is the rows' loss plus the pairs'.
    """

    rows: HeldOut
    targets: Array
    errors: Float[Array, "m p t"]
    shift: Float[Array, "m p k"]
    room: Float[Array, "m p p"]
    """One less the leverage of each row in the plain fit."""
    trust: Float[Array, "m 1 1"]
    """Each row's weight over the ridge."""
    pairs: Float[Array, "pairs p k"] | None
    """Q, with the pairs' differences equal to QVᵀ / `gains`. Its columns are orthonormal."""
    gains: Float[Array, " k"] | None

    @classmethod
    def of(cls, problem: Problem, columns: Columns, rows: HeldOut, sigma: Uncertainty) -> "LeftOut":
        (plain, g), targets = _values(problem, rows.x), rows.targets(training_rows(problem))
        errors, trust = targets.reshape(plain.shape) - plain, _trust(problem, rows)
        return cls(
            rows, targets, errors, g @ columns.vectors, sigma.room(trust), trust, *_pairs(problem)
        )

    def __call__(self, columns: Columns, penalty: Penalty, log_weight: Array | None) -> Verdict:
        h, q, m = penalty.scale(self.shift), self.pairs, len(self.shift)
        z, blocks = _solved(penalty.matrix, penalty.side, h if q is None else jnp.vstack([h, q]))
        errors = lapack.solve_positive(self.room + self.trust * blocks[:m], self.errors + h @ z)
        predictions = self.targets - errors.reshape(self.targets.shape)
        correction = columns.vectors @ penalty.amounts(z)
        if q is None or self.gains is None:
            return Verdict(self.rows.measure(predictions), predictions[None], correction)
        room = blocks[m:] + (identity(blocks)[None] - _outer(q, q))
        moves = lapack.solve_positive(room, q @ (z / penalty.scale(self.gains)[:, None]))
        moved = predictions[None] + _dealt(moves, self.trust[:, 0, 0]).reshape(
            -1, *predictions.shape
        )
        return Verdict(jax.vmap(self.rows.measure)(moved).mean(), moved, correction)


Judge = Apart | Pooled | LeftOut


def plain_errors(problem: Problem, rows: HeldOut, sigma: Uncertainty) -> Float[Array, "m p t"]:
    """The leave-one-out errors of some training rows, when nothing is removed."""
    plain = _values(problem, rows.x)[0]
    errors = rows.targets(training_rows(problem)).reshape(plain.shape) - plain
    return lapack.solve_positive(sigma.room(_trust(problem, rows)), errors)


def _trust(problem: Problem, rows: HeldOut) -> Float[Array, "m 1 1"]:
    weights = jnp.ones(len(rows.x), problem.ridge.dtype) if rows.weights is None else rows.weights
    return (weights / problem.ridge)[:, None, None]


def _values(problem: Problem, x: Array) -> list[Array]:
    """f₀ and g at some rows."""
    return jnp.split(problem.functions.evaluate(x), [problem.reduced.b.shape[1]], axis=2)


def _outer(a: Float[Array, "m p k"], b: Float[Array, "m p k"]) -> Float[Array, "m p p"]:
    return jnp.sum(a[:, :, None] * b[:, None], axis=-1)


def _solved(matrix: Array, side: Array, rows: Float[Array, "m p k"]) -> tuple[Array, Array]:
    """matrix⁻¹ side, and the diagonal blocks of rows matrix⁻¹ rowsᵀ."""
    solved = lapack.solve_positive(matrix, jnp.hstack([side, rows.reshape(-1, len(side)).T]))
    z, rest = jnp.split(solved, [side.shape[1]], axis=1)
    return z, _outer(rows, rest.T.reshape(rows.shape))


def _pairs(problem: Problem) -> tuple[Array | None, Array | None]:
    """`LeftOut.pairs` and `gains`."""
    data = training_rows(problem)
    parts = data.subspace.parts
    if not any(part.graded for part in parts):
        return None, None
    p, blocks, gains = problem.method.kernel.outputs, [], []
    total = sum(len(part.x) for part in parts if isinstance(part, Pairs))
    for part, vectors in zip(parts, problem.reduced.layout.own_vectors(), strict=True):
        assert isinstance(part, Pairs)
        count, size = len(part.x), vectors.shape[1]
        chosen = spread_rows(count, min(count, -(-count * MOST_LEFT_OUT // total)))
        gain = jnp.sqrt(data.row_weights().sum() / count)
        if size == count * p:
            q = identity(vectors).reshape(count, p, size)[chosen]
        else:
            before, after = (problem.psi.evaluate(x[chosen]) for x in (part.x, part.moved))
            inner = vectors.T @ vectors
            whiten = inverse_root(inner, Spectrum.of(inner).cut())
            q = gain * (before - after) @ (vectors @ whiten) @ whiten
        blocks.append(q.reshape(-1, size))
        gains.append(jnp.full(size, gain))
    return jax.scipy.linalg.block_diag(*blocks).reshape(-1, p, problem.rank), jnp.hstack(gains)


def _dealt(moves: Array, weights: Float[Array, " m"]) -> Array:
    """Deal the moves out to the rows in whole rounds, with both signs and the same mean square."""
    rounds = -(-len(moves) // len(weights))
    index, weights = np.arange(rounds * len(weights)) % len(moves), jnp.tile(weights, rounds)
    shares = jnp.zeros(len(moves), moves.dtype).at[index].add(weights / weights.sum())
    dealt = (moves * safe_rsqrt(shares * len(moves), shares > 0)[:, None, None])[index]
    return jnp.concatenate([dealt, -dealt])
