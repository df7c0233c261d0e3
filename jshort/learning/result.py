"""What `learn` returns."""

import dataclasses
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jshort._jax import compiled, detached, is_traced, narrowed, program, wide_enough
from jshort._pytree import pytree
from jshort.kernels.base import Kernel
from jshort.learning.comparison import compare
from jshort.learning.job import Job
from jshort.learning.judges import Pooled, Verdict
from jshort.learning.removal import Keep, Removal
from jshort.learning.solving import Solution
from jshort.losses import inverse_temperature
from jshort.ridge.model import Model, unless
from jshort.ridge.path import Path
from jshort.ridge.problem import Problem
from jshort.ridge.reduced import Reduced

if TYPE_CHECKING:
    import pandas as pd


@pytree
class Result:
    """What `learn` found. All of it describes the best iterate, which need not be the last.

    Attributes:
        model: The fitted model, with any pooled rows.
        keep: For each part, the share of the plain fit's dependence on it that `model` keeps. 1 is
            all and 0 is none, as in `Problem.keep`. Below 0, the dependence is reversed.
        weight: How many training rows each pooled row counts as, or 0 if none were pooled.
        loss: The held-out loss of `model`.
        problem: The factorised training rows, with the learned kernel, ridge and directions.
        removal: The learned `Removal`. Its `core`, `effects` and `path` describe the training rows,
            before any pooling, and end at full removal even if `keep` goes beyond it.
        remaining: The weight that the core leaves on each part, from 1 (kept) to 0 (removed).
        losses: The loss at each step that ran. Under a transform, NaN for the others.
        stopping_losses: Likewise on the rows of `early_stopping`, or None.
        best_step: The step that all of the above comes from.
        diverged: Whether learning ended on a loss that was not finite.
        limited: Whether the precision kept the ridge too high, or faint directions from going.
    """

    model: Model
    keep: Float[Array, " parts"]
    weight: Float[Array, ""]
    loss: Float[Array, ""]
    problem: Problem
    removal: Removal | Keep
    remaining: Float[Array, " parts"]
    losses: Float[Array, " steps"]
    stopping_losses: Float[Array, " steps"] | None
    best_step: Int[Array, ""]
    diverged: Bool[Array, ""]
    limited: Bool[Array, ""]
    _solved: Bool[Array, ""] = dataclasses.field(repr=False)
    _job: Job = dataclasses.field(repr=False)
    _verdict: Verdict = dataclasses.field(repr=False)

    @property
    def ok(self) -> Bool[Array, ""]:
        """False if no step had a finite loss, under a transform. The model is then NaN."""
        return self.model.ok

    @property
    def core(self) -> Float[Array, "k k"]:
        """What the effects leave, for `problem.solve`."""
        return self.removal.core(self.problem)

    @property
    def effects(self) -> Float[Array, "N k k"]:
        """One for each part, ready for `problem.path`."""
        return self.removal.effects(self.problem)

    @property
    def path(self) -> Path:
        """The fit to the training rows before and after each effect."""
        return self.removal.path(self.problem)

    @property
    def kernel(self) -> Kernel:
        """As it was learned, or given."""
        return self.problem.method.kernel

    @property
    def ridge(self) -> Float[Array, ""]:
        """As it was learned, or given."""
        return narrowed(self.problem.ridge) if self.model.narrow else self.problem.ridge

    @property
    def temperature(self) -> Float[Array, ""]:
        """For classes, the softmax of the scores over this gives calibrated probabilities.

        A single column of scores s stands for the two columns 1 − s and s.
        """
        with wide_enough(self.problem.ridge.dtype):
            temperature = _temperature(self._verdict.predictions, self._job.judged.y)
        return narrowed(temperature) if self.model.narrow else temperature

    def compare(self) -> "pd.DataFrame":
        """A table of the held-out loss of this model, and of simpler uses of the same rows.

        Shorting helped if "this model" beats "plain" and, with validation rows, "pooled" and
        "validation rows alone". "all shorted" removes the whole subspace. Each learns its own ridge
        if this model did. The model was tuned on these same rows, so a narrow lead may be luck.
        """
        if is_traced(self):
            raise ValueError("compare makes a table, so call it outside jit, vmap and grad")
        searching = self._job.search or "ridge" in self._job.train
        job = self._job.replace(
            method=self.problem.method, ridge=self.problem.ridge, search=searching
        )
        with wide_enough(job.data.dtype):
            return compare(job, self._verdict)


def result_of(job: Job, solution: Solution, encoded: bool) -> Result:
    """`job` is as the user gave it, where the solution's may be on `encoded` rows."""
    result = _result(solution)
    stopping_losses = None if job.stop is None else result.stopping_losses
    result = dataclasses.replace(result, stopping_losses=stopping_losses, _job=job)
    return _restored(job, result) if encoded else result


@program()
def _result(solution: Solution) -> Result:
    objective, params, state, floored = solution
    problem, judge, removal = objective.problem, objective.judge, objective.removal(params)
    verdict, guard = objective.verdict(params), problem.reduced.guard
    odds = jnp.sum(objective.penalty(params).scale(objective.columns.vectors) ** 2, axis=1)
    model = objective.model(verdict)
    return Result(
        model=unless(~jnp.isfinite(state.losses[0] + state.scores[0]) | ~model.ok, model),
        keep=_keep(problem.reduced, verdict),
        weight=judge.weight(params.log_weight) if isinstance(judge, Pooled) else 0 * problem.ridge,
        loss=verdict.loss,
        problem=problem,
        removal=removal,
        remaining=removal.remaining(problem),
        losses=state.losses,
        stopping_losses=state.scores,
        best_step=state.best_step,
        diverged=state.diverged,
        limited=(floored & (objective.dtype == jnp.float32))
        | ((guard * odds > 0.1).any() & isinstance(removal, Removal)),
        _solved=objective.ok,
        _job=objective.job,
        _verdict=verdict,
    )


def _keep(reduced: Reduced, verdict: Verdict) -> Float[Array, " parts"]:
    """The slope of the model's inner products with each part's vectors, on the plain fit's."""
    inside = reduced.b - reduced.w @ verdict.correction[: len(reduced.w)] + verdict.pull
    shares = []
    for vectors in reduced.layout.own_vectors():
        before, after = (vectors.T @ reduced.layout.frame @ f for f in (reduced.b, inside))
        size = jnp.sum(before**2)
        shares.append(
            jnp.where(size > 0, jnp.sum(before * after) / jnp.where(size > 0, size, 1), 1)
        )
    return jnp.stack(shares)


@compiled()
def _temperature(predictions: Array, targets: Array) -> Array:
    return 1 / jax.vmap(inverse_temperature, (0, None))(predictions, targets).mean()


def _restored(job: Job, result: Result) -> Result:
    """Make what was learned on features take the original inputs, which `job` has."""
    problem, model, data = result.problem, result.model, detached(job.data)
    kernel = job.method.kernel.replace(base=problem.method.kernel)
    outer = {"kernel": kernel, "row_shape": data.x.shape[1:]}
    functions, psi, function = (
        f.replace(**outer) for f in (problem.functions, problem.psi, model.function)
    )
    method = job.method.replace(kernel=kernel)
    problem = dataclasses.replace(problem, method=method, data=data, functions=functions, psi=psi)
    return dataclasses.replace(
        result, problem=problem, model=dataclasses.replace(model, function=function)
    )
