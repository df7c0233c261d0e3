"""Objectives whose parameters change the large solve. Each keeps what they cannot reach."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jshort._blocks import spread_rows
from jshort._jax import compiled, program, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.learning.job import REFITTING, Job
from jshort.learning.judges import LeftOut
from jshort.learning.objective import Objective, Parameters
from jshort.operators.spectral import projector
from jshort.ridge.basis import Basis, orthonormal_basis, spanning_vectors
from jshort.ridge.method import Method
from jshort.ridge.plain import reduce
from jshort.ridge.problem import Problem
from jshort.spaces.space import Space, Span, Vectors
from jshort.spaces.system import Inverse

Stages = tuple[Space, Basis, Inverse]


@pytree
class Refit:
    """Everything is computed again. The subclasses keep what their parameters cannot reach."""

    job: Job

    def stages(self, method: Method, ridge: Array, tilt: Array | None) -> Stages:
        space, subspace = method.space(self.job.data), self.job.data.subspace
        span = _tilted(space, spanning_vectors(space, subspace), tilt)
        return space, orthonormal_basis(space, subspace, span), method.invert(space, ridge)

    @compiled()
    def initial(self) -> Parameters:
        job, train, dtype = self.job, self.job.train, self.job.data.dtype
        tilt = None
        if "directions" in train:
            axes = jax.eval_shape(lambda: self.stages(job.method, job.ridge, None)[1][0])
            tilt = jnp.zeros_like(axes.coef)
        return dataclasses.replace(
            jax.eval_shape(self.objective, Parameters()).initial(),
            tilt=tilt,
            log_ridge=jnp.zeros((), dtype) if "ridge" in train else None,
            kernel=job.method.kernel.parameters(dtype) if "kernel" in train else None,
        )

    def __call__(self, params: Parameters, step: Array) -> tuple[Array, tuple[Array, Array]]:
        return self.objective(params)(params, step)

    def for_job(self, job: Job) -> "Refit":
        """The same stages, for a job that has the same rows and kernel."""
        return dataclasses.replace(self, job=job)

    def solved(self, params: Parameters) -> tuple[Problem, Space, Inverse]:
        method, data, ridge = self.job.method, self.job.data, self.job.ridge
        if params.kernel is not None:
            method = method.replace(kernel=method.kernel.with_parameters(params.kernel))
        if params.log_ridge is not None:
            ridge = ridge * jnp.exp(params.log_ridge)
        space, basis, inverse = self.stages(method, ridge, params.tilt)
        solution = reduce(space, basis, ridge, inverse)
        return Problem(method, data, ridge, *solution, data.output_shape), space, inverse

    @program()
    def objective(self, params: Parameters) -> Objective:
        return Objective.of(self.job, *self.solved(params))


@pytree
class NewRidge(Refit):
    space: Space
    basis: Basis

    @staticmethod
    @program()
    def of(job: Job) -> "NewRidge":
        space = job.method.space(job.data)
        return NewRidge(job, space, orthonormal_basis(space, job.data.subspace))

    def stages(self, method: Method, ridge: Array, tilt: Array | None) -> Stages:
        return self.space, self.basis, method.invert(self.space, ridge)


@pytree
class NewDirections(Refit):
    space: Space
    span: Span
    inverse: Inverse

    @staticmethod
    @program()
    def of(job: Job) -> "NewDirections":
        space = job.method.space(job.data)
        span = spanning_vectors(space, job.data.subspace)
        return NewDirections(job, space, span, job.method.invert(space, job.ridge))

    def stages(self, method: Method, ridge: Array, tilt: Array | None) -> Stages:
        span = _tilted(self.space, self.span, tilt)
        return self.space, orthonormal_basis(self.space, self.job.data.subspace, span), self.inverse


def refit_for(job: Job) -> Refit:
    changing = job.train & REFITTING
    if changing <= {"ridge"}:
        return NewRidge.of(job)
    return NewDirections.of(job) if changing == {"directions"} else Refit(job)


@pytree
class Minibatches:
    """The objective with the head fitted, and the loss measured, on fresh random rows each step."""

    job: Job
    key: Array
    size: int = static()

    def __call__(self, params: Parameters, step: Array) -> tuple[Array, tuple[Array, Array]]:
        job, (for_head, for_loss) = self.job, jax.random.split(jax.random.fold_in(self.key, step))
        if (n := len(job.data)) > self.size:
            # The ridge is on the summed loss, so a share of the rows takes that share of it.
            job = job.take(spread_rows(n, self.size, for_head))
            job = job.replace(ridge=job.ridge * (self.size / n))
        if job.judge is not LeftOut:
            job = job.replace(rows=job.rows.at_most(self.size, for_loss))
        cost, (loss, score) = Refit(job)(params, step)
        # The least of many noisy losses is luck. Without fixed rows to rank them, later is better.
        return cost, (loss, -step.astype(score.dtype) if job.stop is None else score)


def _tilted(space: Space, span: Span, tilt: Array | None) -> Span:
    """Move the spanning vectors. A tilt of 1 in every entry is as long as the vector it moves.

    Vectors that are redundant stay so, or the first step would add a direction of pure noise.
    """
    if tilt is None:
        return span
    if tilt.shape != span.coef.shape:
        raise ValueError(
            "training directions in batches needs explicit features, fewer than a batch"
        )
    spectrum = space.spectrum(span)
    real = projector(span.values.T @ span.coef, spectrum, stop_gradient(spectrum.values) > 0)
    squares = jnp.mean(span.coef**2, axis=0, keepdims=True)
    moved = span.coef + (tilt * squares * safe_rsqrt(squares, squares > 0)) @ real
    tilted = space.span([Vectors(moved, span.vectors.points)])
    return dataclasses.replace(tilted, sizes=span.sizes)
