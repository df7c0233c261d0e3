"""The validation loss as a function of what is trained, recomputing only what has changed."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort import _checks as check
from jshort._jax import compiled, program, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.kernels.base import Rows
from jshort.kernels.encoder import Encoder
from jshort.learning.removal import Keep, Removal
from jshort.losses import Loss, RowBound, squared_error
from jshort.operators.spectral import projector
from jshort.ridge.basis import Spanning, orthonormal_basis, spanning_vectors
from jshort.ridge.fitting import prepared
from jshort.ridge.model import Model
from jshort.ridge.problem import Predictor, Problem
from jshort.ridge.reduced import reduce
from jshort.ridge.task import Task
from jshort.solvers.space import Space, Span, Vectors
from jshort.solvers.system import Inverse

TRAINABLE = ("strengths", "effects", "directions", "ridge", "kernel")


@pytree
class Parameters:
    """What the optimiser sees. Whatever is not trained is None."""

    removal: Removal | None
    tilt: Float[Array, "m k"] | None
    log_ridge: Float[Array, ""] | None
    kernel: dict[str, Any] | None


@pytree
class HeldOut:
    """Rows on which a loss is measured."""

    x: Array
    y: Array
    loss: Loss

    @classmethod
    def checked(cls, name: str, task: Task, rows: Any, loss: Loss | None) -> "HeldOut":
        if not isinstance(rows, tuple | list) or len(rows) != 2:
            raise ValueError(f"{name} must be a pair (x, y)")
        x = check.rows_like(f"{name} x", rows[0], task.x.shape[1:], task.dtype)
        y = check.inputs(check.rows(f"{name} y", rows[1]), task.dtype)
        check.same_length(**{f"{name} x": x, f"{name} y": y})
        if not (loss is None or callable(loss)):
            raise ValueError(
                f"loss must be a function, such as those in jshort.losses; got {loss!r}"
            )
        return cls(x, y, loss if isinstance(loss, RowBound) else Encoder.of(loss or squared_error))

    def take(self, rows: Array) -> "HeldOut":
        loss = self.loss.take(rows, len(self.x)) if isinstance(self.loss, RowBound) else self.loss
        return HeldOut(self.x[rows], self.y[rows], loss)

    def measure(self, predictions: Array) -> Array:
        return jnp.mean(self.loss(predictions, self.y)).astype(predictions.dtype)


@pytree
class Fixed:
    """The stages of the fit that no trained parameter reaches, computed once."""

    space: Space | None = None
    spanning: Spanning | None = None
    inverse: Inverse | None = None
    encoded: tuple[Rows, ...] | None = None
    problem: Problem | None = None
    predictors: tuple[Predictor, ...] | None = None


@pytree
class Objective:
    task: Task
    keep: Keep
    held_out: tuple[HeldOut, ...]
    """The rows for the gradient, then perhaps the rows that rank iterates."""
    fixed: Fixed
    train: frozenset[str] = static()

    @classmethod
    def of(
        cls, task: Task, keep: Keep, held_out: tuple[HeldOut, ...], train: frozenset[str]
    ) -> "Objective":
        if "kernel" in train:
            fixed = Fixed()
        elif train & {"ridge", "directions"}:
            fixed = _fix_space(task, held_out, "ridge" not in train)
        else:
            problem = prepared(task)
            fixed = Fixed(problem=problem, predictors=_predictors(problem, held_out))
        return cls(task, keep, held_out, fixed, train)

    def initial(self) -> Parameters:
        dtype, removal, tilt = self.task.dtype, None, None
        if self.fixed.problem is not None:
            removal = Removal.init(self.fixed.problem, "effects" in self.train)
            return Parameters(removal, None, None, None)
        spanning = jax.eval_shape(lambda: self._stages(self.task)).spanning
        if self.train & {"strengths", "effects"}:
            removal = Removal.zeros(spanning.sizes, dtype, "effects" in self.train)
        if "directions" in self.train:
            tilt = jnp.zeros(spanning.span.coef.shape, dtype)
        return Parameters(
            removal,
            tilt,
            jnp.zeros((), dtype) if "ridge" in self.train else None,
            self.task.kernel.parameters(dtype) if "kernel" in self.train else None,
        )

    def __call__(self, params: Parameters, step: Array) -> tuple[Array, Array]:
        problem, _, model = self.solve(params)
        if self.fixed.predictors is not None:
            predictions = [predictor.predict(model) for predictor in self.fixed.predictors]
        elif self.fixed.encoded is not None:
            values = [model.function.at_encoded(rows) for rows in self.fixed.encoded]
            predictions = [v.reshape(-1, *problem.task.output_shape) for v in values]
        else:
            predictions = [model.predict(rows.x) for rows in self.held_out]
        losses = [rows.measure(p) for rows, p in zip(self.held_out, predictions, strict=True)]
        return losses[0], losses[-1]

    @compiled()
    def solve(self, params: Parameters) -> tuple[Problem, Removal | Keep, Model]:
        problem = self._problem(params) if self.fixed.problem is None else self.fixed.problem
        removal = self.keep if params.removal is None else params.removal
        return problem, removal, removal.solve(problem)

    def _problem(self, params: Parameters) -> Problem:
        task = self.task
        if params.kernel is not None:
            task = task.replace(kernel=task.kernel.with_parameters(params.kernel))
        if params.log_ridge is not None:
            task = task.replace(ridge=task.ridge * jnp.exp(params.log_ridge))
        stages = self._stages(task)
        space, spanning = stages.space, stages.spanning
        assert space is not None and spanning is not None
        if params.tilt is not None:
            spanning = dataclasses.replace(
                spanning, span=_tilted(space, spanning.span, params.tilt)
            )
        inverse = task.invert(space) if stages.inverse is None else stages.inverse
        return Problem(task, reduce(space, orthonormal_basis(space, spanning), task.ridge, inverse))

    def _stages(self, task: Task) -> Fixed:
        return _fix_space(task, (), False) if self.fixed.space is None else self.fixed


@pytree
class Minibatches:
    """The objective with the head fitted, and the loss measured, on fresh random rows each step."""

    whole: Objective
    key: Array
    size: int = static()

    def initial(self) -> Parameters:
        return self.whole.initial()

    def __call__(self, params: Parameters, step: Array) -> tuple[Array, Array]:
        task, (validation, *stopping) = self.whole.task, self.whole.held_out
        for_head, for_loss = jax.random.split(jax.random.fold_in(self.key, step))
        if (n := len(task.x)) > self.size:
            # The ridge is on the summed loss, so a share of the rows takes that share of it.
            task = task.take(jax.random.randint(for_head, (self.size,), 0, n))
            task = task.replace(ridge=task.ridge * (self.size / n))
        if (n := len(validation.x)) > self.size:
            validation = validation.take(jax.random.randint(for_loss, (self.size,), 0, n))
        batch = dataclasses.replace(self.whole, task=task, held_out=(validation, *stopping))
        loss, score = batch(params, step)
        # The least of many noisy losses is luck. Without fixed rows to rank them, later is better.
        return loss, score if stopping else -step.astype(score.dtype)


@program("factorise")
def _fix_space(task: Task, held_out: tuple[HeldOut, ...], factorise: bool) -> Fixed:
    space = task.space()
    spanning = spanning_vectors(space, task.subspace)
    encoded = tuple(task.kernel.encode(rows.x, task.dtype) for rows in held_out)
    return Fixed(space, spanning, task.invert(space) if factorise else None, encoded)


@program()
def _predictors(problem: Problem, held_out: tuple[HeldOut, ...]) -> tuple[Predictor, ...]:
    return tuple(problem.at(rows.x) for rows in held_out)


def _tilted(space: Space, span: Span, tilt: Array) -> Span:
    """Move the spanning vectors. A tilt of 1 in every entry is as long as the vector it moves.

    Vectors that are redundant stay so, or the first step would add a direction of pure noise.
    """
    if tilt.shape != span.coef.shape:
        raise ValueError(
            "training directions in batches needs explicit features, fewer than a batch"
        )
    spectrum = space.spectrum(span)
    real = projector(span.values.T @ span.coef, spectrum, stop_gradient(spectrum.values) > 0)
    squares = jnp.mean(span.coef**2, axis=0, keepdims=True)
    moved = span.coef + (tilt * squares * safe_rsqrt(squares, squares > 0)) @ real
    return space.span(Vectors(moved, span.points))
