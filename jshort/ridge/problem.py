"""A factorised problem, from which the model for any core follows at k×k cost."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, detached
from jshort._pytree import pytree, static
from jshort.operators.effects import is_effect, not_effect
from jshort.operators.recursion import Trajectory, follow
from jshort.ridge.model import Model
from jshort.ridge.path import Path, path_of
from jshort.ridge.plain import PlainFit, failure, mixture, model_for, training_rows


@pytree
class Problem(PlainFit):
    """Kernel ridge regression, solved once without shorting. Made by `prepare`.

    Attributes:
        ok: False if the solve failed under a transform. Every model is then NaN.
    """

    @property
    def parts(self) -> tuple[Array, ...]:
        """Each part's orthonormal basis in the core's coordinates. Redundant columns are zero."""
        layout = self.reduced.layout
        return tuple(layout.bases[..., j, :, :size] for j, size in enumerate(layout.sizes))

    @property
    def basis(self) -> Array:
        """Q, of shape (d, k): the core's basis in explicit features."""
        if self.psi.anchors is not None:
            raise AttributeError("only explicit features have a basis; use coordinates(x)")
        return self.psi.coef

    def solve(self, core: ArrayLike) -> Model:
        """The model for a (k, k) core with 0 ≤ A ≤ I. I is plain ridge, and 0 is fully shorted."""
        matrix = check.cast(check.square("core", core, size=self.rank), self.ridge.dtype)
        model = _solve(self, matrix)
        if check.failed(model.ok, model):
            raise failure(self) if is_effect(matrix) else not_effect("core", matrix, "A")
        return model

    def keep(self, fraction: ArrayLike) -> Model:
        """The model that keeps this share of the plain fit's covariance with the nuisance.

        1 is plain ridge and 0 is fully shorted. Predictions move linearly in between.
        """
        model = _keep(self, check.cast(check.fraction("keep", fraction), self.ridge.dtype))
        return check.require(model.ok, model, lambda: failure(self))

    def path(self, effects: ArrayLike) -> Path:
        """The fit after each of `effects`, of shape (N, k, k), applied in turn from A₀ = I."""
        stack = check.cast(check.square("effects", effects, 3, self.rank), self.ridge.dtype)
        path = _path(self, stack)
        if check.failed(path.ok, path):
            raise failure(self) if path.trajectory.ok else not_effect("effects", stack)
        return path

    def keep_path(self, keeps: ArrayLike) -> Path:
        """The path from the plain fit through each of `keeps`, which must not increase.

        Its steps move the predictions evenly if `keeps` are even, which equal strengths do not.
        """
        shares = check.cast(check.fraction("keeps", keeps, (1,)), self.ridge.dtype)
        path = _keep_path(self, shares)
        if check.failed(path.ok, path):
            raise failure(self) if path.trajectory.ok else ValueError("keeps must not increase")
        return path

    @compiled()
    def covariance(self) -> Float[Array, "k k"]:
        """The uncentred feature covariance of the training rows, in the core's coordinates.

        It is the task operator for covariance shorting and for `greedy`.
        """
        data = training_rows(self)
        psi, weights = self.psi.evaluate(data.x), data.row_weights()
        return jnp.einsum("n,npi,npj->ij", weights / weights.sum(), psi, psi)

    def at(self, x: ArrayLike) -> "Predictor":
        """Evaluate the kernel at `x` once, for use with many of this problem's models."""
        values = self.functions(x)
        return Predictor(detached(check.rows("x", x)), values, self.output_shape)


@pytree
class Predictor:
    """Fixed rows, from `Problem.at`, at which the problem's models predict with a thin product."""

    x: Array
    values: Float[Array, "n p t+k"]
    output_shape: tuple[int, ...] = static()

    @compiled()
    def predict(self, model: Model) -> Array:
        """`model.predict(x)`, for a model of the problem that made this predictor."""
        if sum(model.correction.shape) != self.values.shape[-1]:
            return model.predict(self.x)  # it has pooled rows, which the problem does not know
        return (self.values @ mixture(model.correction)).reshape(-1, *self.output_shape)


@compiled()
def _solve(problem: Problem, core: Array) -> Model:
    return model_for(problem, problem.reduced.for_core(core))


@compiled()
def _keep(problem: Problem, fraction: Array) -> Model:
    return model_for(problem, problem.reduced.for_keep(fraction))


@compiled()
def _path(problem: Problem, effects: Array) -> Path:
    steps = follow(effects, None)
    return path_of(problem, steps, jax.vmap(problem.reduced.for_core)(steps.operators))


@compiled()
def _keep_path(problem: Problem, keeps: Array) -> Path:
    reduced, keeps = problem.reduced, jnp.concatenate([jnp.ones(1, keeps.dtype), keeps])
    steps = Trajectory(
        effects=jax.vmap(reduced.effect_between)(keeps[:-1], keeps[1:]),
        operators=jax.vmap(reduced.core_for_keep)(keeps),
        ok=jnp.all(jnp.diff(keeps) <= 0),
    )
    return path_of(problem, steps, jax.vmap(reduced.for_keep)(keeps))
