"""Objectives whose parameters change the large solve. Each keeps what they cannot reach."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jshort._blocks import spread_rows
from jshort._jax import program, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.learning.job import Job
from jshort.learning.judges import LeftOut
from jshort.learning.objective import Objective, Parameters
from jshort.operators.spectral import projector
from jshort.ridge.basis import Basis, Spanning, orthonormal_basis, spanning_vectors
from jshort.ridge.problem import Problem
from jshort.ridge.reduced import reduce
from jshort.ridge.task import Task
from jshort.solvers.space import Space, Vectors
from jshort.solvers.system import Inverse


class Refit(abc.ABC):
    job: Job

    @abc.abstractmethod
    def stages(self, task: Task, tilt: Array | None) -> tuple[Space, Basis, Inverse]: ...

    @property
    def dtype(self) -> Any:
        return self.job.task.dtype

    def initial(self) -> Parameters:
        task, train = self.job.task, self.job.train
        tilt = None
        if "directions" in train:
            tilt = jnp.zeros_like(jax.eval_shape(lambda: self.stages(task, None)[1]).span.coef)
        return dataclasses.replace(
            jax.eval_shape(self.objective, Parameters()).initial(),
            tilt=tilt,
            log_ridge=jnp.zeros((), self.dtype) if "ridge" in train else None,
            kernel=task.kernel.parameters(self.dtype) if "kernel" in train else None,
        )

    def __call__(self, params: Parameters, step: Array) -> tuple[Array, tuple[Array, Array]]:
        return self.objective(params)(params, step)

    def for_job(self, job: Job) -> Any:
        """The same stages, for a job that has the same rows and kernel."""
        return dataclasses.replace(self, job=job)  # pyright: ignore[reportArgumentType]

    def solved(self, params: Parameters) -> tuple[Problem, Space, Inverse]:
        task = self.job.task
        if params.kernel is not None:
            task = task.replace(kernel=task.kernel.with_parameters(params.kernel))
        if params.log_ridge is not None:
            task = task.replace(ridge=task.ridge * jnp.exp(params.log_ridge))
        space, basis, inverse = self.stages(task, params.tilt)
        return Problem(task, reduce(space, basis, task.ridge, inverse)), space, inverse

    @program()
    def objective(self, params: Parameters) -> Objective:
        return Objective.of(self.job, *self.solved(params))


@pytree
class NewRidge(Refit):
    job: Job
    space: Space
    basis: Basis

    @staticmethod
    @program()
    def of(job: Job) -> "NewRidge":
        space = job.task.space()
        spanning = spanning_vectors(space, job.task.subspace)
        return NewRidge(job, space, orthonormal_basis(space, spanning))

    def stages(self, task: Task, tilt: Array | None) -> tuple[Space, Basis, Inverse]:
        return self.space, self.basis, task.invert(self.space)


@pytree
class NewDirections(Refit):
    job: Job
    space: Space
    spanning: Spanning
    inverse: Inverse

    @staticmethod
    @program()
    def of(job: Job) -> "NewDirections":
        task, space = job.task, job.task.space()
        return NewDirections(job, space, spanning_vectors(space, task.subspace), task.invert(space))

    def stages(self, task: Task, tilt: Array | None) -> tuple[Space, Basis, Inverse]:
        return self.space, _tilted(self.space, self.spanning, tilt), self.inverse


@pytree
class NewFit(Refit):
    job: Job

    def stages(self, task: Task, tilt: Array | None) -> tuple[Space, Basis, Inverse]:
        space = task.space()
        basis = _tilted(space, spanning_vectors(space, task.subspace), tilt)
        return space, basis, task.invert(space)


def refit_for(job: Job) -> Refit:
    changing = job.train & {"ridge", "directions", "kernel"}
    if changing <= {"ridge"}:
        return NewRidge.of(job)
    return NewDirections.of(job) if changing == {"directions"} else NewFit(job)


@pytree
class Minibatches:
    """The objective with the head fitted, and the loss measured, on fresh random rows each step."""

    job: Job
    key: Array
    size: int = static()

    @property
    def dtype(self) -> Any:
        return self.job.task.dtype

    def initial(self) -> Parameters:
        return NewFit(self.job).initial()

    def __call__(self, params: Parameters, step: Array) -> tuple[Array, tuple[Array, Array]]:
        job, (for_head, for_loss) = self.job, jax.random.split(jax.random.fold_in(self.key, step))
        if (n := len(job.task.x)) > self.size:
            # The ridge is on the summed loss, so a share of the rows takes that share of it.
            job = job.take(spread_rows(n, self.size, for_head))
            job = job.with_ridge(job.task.ridge * (self.size / n))
        if job.judge is not LeftOut:
            job = job.replace(rows=job.rows.at_most(self.size, for_loss))
        cost, (loss, score) = NewFit(job)(params, step)
        # The least of many noisy losses is luck. Without fixed rows to rank them, later is better.
        return cost, (loss, -step.astype(score.dtype) if job.stop is None else score)


def _tilted(space: Space, spanning: Spanning, tilt: Array | None) -> Basis:
    """Move the spanning vectors. A tilt of 1 in every entry is as long as the vector it moves.

    Vectors that are redundant stay so, or the first step would add a direction of pure noise.
    """
    span = spanning.span
    if tilt is not None:
        if tilt.shape != span.coef.shape:
            raise ValueError(
                "training directions in batches needs explicit features, fewer than a batch"
            )
        spectrum = space.spectrum(span)
        real = projector(span.values.T @ span.coef, spectrum, stop_gradient(spectrum.values) > 0)
        squares = jnp.mean(span.coef**2, axis=0, keepdims=True)
        moved = span.coef + (tilt * squares * safe_rsqrt(squares, squares > 0)) @ real
        span = space.span(Vectors(moved, span.points))
    return orthonormal_basis(space, dataclasses.replace(spanning, span=span))
