"""A factorised problem, from which the model for any core follows at k×k cost."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, detached, poison
from jshort._pytree import pytree, static
from jshort.operators.effects import is_effect, not_effect
from jshort.operators.recursion import Trajectory, follow
from jshort.ridge.model import Model
from jshort.ridge.path import Path
from jshort.ridge.reduced import Gain, Reduced, Reduction
from jshort.ridge.task import Task


@pytree
class Problem:
    """Kernel ridge regression, solved once without shorting. Made by `prepare`."""

    task: Task
    reduction: Reduction

    @property
    def ok(self) -> Bool[Array, ""]:
        """False if the solve failed under a transform. Every model is then NaN."""
        return self.reduction.ok

    @property
    def reduced(self) -> Reduced:
        return self.reduction.reduced

    @property
    def rank(self) -> int:
        """k, the size of the core. It counts redundant columns too, so it is static."""
        return sum(self.reduced.layout.sizes)

    @property
    def parts(self) -> tuple[Array, ...]:
        """Each part's orthonormal basis in the core's coordinates. Redundant columns are zero."""
        layout = self.reduced.layout
        return tuple(layout.bases[..., j, :, :size] for j, size in enumerate(layout.sizes))

    @property
    def basis(self) -> Array:
        """Q, of shape (d, k): the core's basis in explicit features."""
        if self.reduction.coordinates.anchors is not None:
            raise AttributeError("only explicit features have a basis; use coordinates(x)")
        return self.reduction.coordinates.coef

    def solve(self, core: ArrayLike) -> Model:
        """The model for a (k, k) core with 0 ≤ A ≤ I. I is plain ridge, and 0 is fully shorted."""
        matrix = check.cast(check.square("core", core, size=self.rank), self.task.dtype)
        model = _solve(self, matrix)
        return check.require(
            model.ok,
            model,
            lambda: self.task.failure() if is_effect(matrix) else not_effect("core", matrix, "A"),
        )

    def keep(self, fraction: ArrayLike) -> Model:
        """The model that keeps this share of the plain fit's covariance with the nuisance.

        1 is plain ridge and 0 is fully shorted. Predictions move linearly in between.
        """
        model = _keep(self, check.cast(check.fraction("keep", fraction), self.task.dtype))
        return check.require(model.ok, model, self.task.failure)

    def path(self, effects: ArrayLike) -> Path:
        """The fit after each of `effects`, of shape (N, k, k), applied in turn from A₀ = I."""
        stack = check.cast(check.square("effects", effects, 3, self.rank), self.task.dtype)
        path = _path(self, stack)
        return check.require(
            path.ok,
            path,
            lambda: self.task.failure() if path.trajectory.ok else not_effect("effects", stack),
        )

    def keep_path(self, keeps: ArrayLike) -> Path:
        """The path from the plain fit through each of `keeps`, which must not increase.

        Its steps move the predictions evenly if `keeps` are even, which equal strengths do not.
        """
        shares = check.cast(check.fraction("keeps", keeps, (1,)), self.task.dtype)
        path = _keep_path(self, shares)
        return check.require(
            path.ok,
            path,
            lambda: (
                self.task.failure() if path.trajectory.ok else ValueError("keeps must not increase")
            ),
        )

    @compiled()
    def covariance(self) -> Float[Array, "k k"]:
        """The uncentred feature covariance of the training rows, in the core's coordinates.

        It is the task operator for covariance shorting and for `greedy`.
        """
        psi, weights = self.reduction.coordinates.evaluate(self.task.rows), self.task.row_weights()
        return jnp.einsum("n,npi,npj->ij", weights / weights.sum(), psi, psi)

    def coordinates(self, x: ArrayLike) -> Array:
        """ψ(x): the features' coordinates in the subspace, (n, k) or (n, outputs, k)."""
        p = self.task.kernel.outputs
        return self.reduction.coordinates(x, (self.rank,) if p == 1 else (p, self.rank))

    def at(self, x: ArrayLike) -> "Predictor":
        """Evaluate the kernel at `x` once, for use with many of this problem's models."""
        values = self.reduction.functions(x)
        return Predictor(detached(check.rows("x", x)), values, self.task.output_shape)

    def model(self, gain: Gain) -> Model:
        # f₀ − g Γ b
        matrix, ok = gain
        ok &= self.ok
        correction = poison(ok, matrix @ self.reduced.b)
        function = self.reduction.functions.mix(mixture(correction))
        return Model(function, correction, ok, self.task.output_shape, self.task.narrow)


@pytree
class Predictor:
    """Fixed rows at which any model of one problem predicts with a thin product."""

    x: Array
    values: Float[Array, "n p t+k"]
    output_shape: tuple[int, ...] = static()

    @compiled()
    def predict(self, model: Model) -> Array:
        """`model.predict(x)`, for a model of the problem that made this predictor."""
        if sum(model.correction.shape) != self.values.shape[-1]:
            return model.predict(self.x)  # it has pooled rows, which the problem does not know
        return (self.values @ mixture(model.correction)).reshape(-1, *self.output_shape)


def mixture(correction: Float[Array, "k t"]) -> Float[Array, "t+k t"]:
    """The combination of [f₀, g] that is f₀ − g μ."""
    return jnp.concatenate([jnp.eye(correction.shape[1], dtype=correction.dtype), -correction])


@compiled()
def _solve(problem: Problem, core: Array) -> Model:
    return problem.model(problem.reduced.for_core(core))


@compiled()
def _keep(problem: Problem, fraction: Array) -> Model:
    return problem.model(problem.reduced.for_keep(fraction))


@compiled()
def _path(problem: Problem, effects: Array) -> Path:
    steps = follow(effects, None)
    return Path.of(problem, steps, jax.vmap(problem.reduced.for_core)(steps.operators))


@compiled()
def _keep_path(problem: Problem, keeps: Array) -> Path:
    reduced, keeps = problem.reduced, jnp.concatenate([jnp.ones(1, keeps.dtype), keeps])
    steps = Trajectory(
        effects=jax.vmap(reduced.effect_between)(keeps[:-1], keeps[1:]),
        operators=jax.vmap(reduced.core_for_keep)(keeps),
        ok=jnp.all(jnp.diff(keeps) <= 0),
    )
    return Path.of(problem, steps, jax.vmap(reduced.for_keep)(keeps))
