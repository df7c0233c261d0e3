"""What `learn` returns."""

import dataclasses
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jshort._jax import compiled, is_traced, narrowed, program, wide_enough
from jshort._pytree import pytree
from jshort.kernels.base import Kernel
from jshort.learning.comparison import compare
from jshort.learning.job import Job
from jshort.learning.judges import Pooled, Verdict
from jshort.learning.removal import Keep, Removal
from jshort.learning.solving import Solution
from jshort.losses import inverse_temperature
from jshort.ridge.model import Model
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
    _job: Job = dataclasses.field(repr=False)
    _verdict: Verdict = dataclasses.field(repr=False)

    @property
    def ok(self) -> Bool[Array, ""]:
        """False if no step had a finite loss, under a transform. The model is then NaN."""
        return self.model.ok

    @property
    def core(self) -> Float[Array, "k k"]:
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
        return self.problem.task.kernel

    @property
    def ridge(self) -> Float[Array, ""]:
        task = self.problem.task
        return narrowed(task.ridge) if task.narrow else task.ridge

    @property
    def temperature(self) -> Float[Array, ""]:
        """For classes, the softmax of the scores over this gives calibrated probabilities.

        A single column of scores s stands for the two columns 1 − s and s.
        """
        with wide_enough(self.problem.task.dtype):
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
        task = self._job.task.replace(kernel=self.kernel, ridge=self.problem.task.ridge)
        searching = self._job.search or "ridge" in self._job.train
        with wide_enough(task.dtype):
            job = self._job.replace(task=task, search=searching)
            return compare(job, self._verdict)


def result_of(job: Job, solution: Solution) -> Result:
    """`job` is as the user gave it, where the solution's may be on encoded rows."""
    result = _result(solution)
    stopping_losses = None if job.stop is None else result.stopping_losses
    return dataclasses.replace(result, stopping_losses=stopping_losses, _job=job)


@program()
def _result(solution: Solution) -> Result:
    objective, params, state, floored = solution
    problem, judge, removal = objective.problem, objective.judge, objective.removal(params)
    verdict, guard = objective.verdict(params), problem.reduced.guard
    odds = jnp.sum(objective.penalty(params).scale(objective.columns.vectors) ** 2, axis=1)
    pooled = isinstance(judge, Pooled)
    return Result(
        model=objective.model(verdict).unless(~jnp.isfinite(state.losses[0] + state.scores[0])),
        keep=_keep(problem.reduced, verdict),
        weight=judge.weight(params.log_weight) if pooled else jnp.zeros_like(verdict.loss),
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
