"""The stages of learning: choose the ridge, descend, and pool what could not be pooled sooner."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jshort._pytree import pytree
from jshort._threads import blas_for
from jshort.learning.job import Job
from jshort.learning.judges import Apart, Pooled
from jshort.learning.loop import Descent, State
from jshort.learning.objective import Objective, Parameters, apart
from jshort.learning.refitting import Minibatches, refit_for
from jshort.learning.search import search
from jshort.ridge.fitting import prepared

PATIENCE = 20
"""Under a prior, a few strengths and a weight settle long before the steps run out."""


class Solution(NamedTuple):
    objective: Objective
    params: Parameters
    state: State
    """Of the main descent."""
    floored: Any
    """Whether a lower ridge than this precision reaches would have been better."""


def solve(job: Job, descent: Descent, batches: tuple[Any, int] | None = None) -> Solution:
    """`batches` are the key and the size of any minibatches."""
    with blas_for(len(job.task.x)):
        return jax.block_until_ready(_solve(job, descent, batches))


def _solve(job: Job, descent: Descent, batches: tuple[Any, int] | None) -> Solution:
    objective, floored = search(job, descent.default()) if job.search else (None, False)
    if objective is not None:
        job = job.with_ridge(objective.problem.task.ridge)
    if job.train & {"ridge", "directions", "kernel"}:
        return Solution(*_refitting(job, descent, batches), floored)
    if objective is None and job.judge is Apart:
        objective = apart(job, prepared(job.task))
    elif objective is None:
        objective = refit_for(job).objective(Parameters())
    settles = job.cautious and job.stop is None and job.train <= {"strengths"}
    state = descent.run(objective, PATIENCE if settles and descent.optimizer is None else None)
    return Solution(objective, state.best, state, floored)


def _refitting(
    job: Job, descent: Descent, batches: tuple[Any, int] | None
) -> tuple[Objective, Parameters, State]:
    """Many parameters could bend the pooled rows' leave-one-out loss, so those rows join last."""
    first = job.replace(judge=Apart) if job.judge is Pooled else job
    refit = refit_for(first)
    descended = refit if batches is None else Minibatches(first, *batches)
    state = descent.run(descended, heavy="kernel" in job.train)
    if job.judge is not Pooled:
        return refit.objective(state.best), state.best, state
    objective = refit.for_job(job.replace(stop=None)).objective(state.best)
    weighing = descent.default().run(Weighing(objective, state.best), PATIENCE)
    return objective, dataclasses.replace(state.best, log_weight=weighing.best), state


@pytree
class Weighing:
    """The objective as a function of the log-weight alone."""

    objective: Objective
    others: Parameters

    @property
    def dtype(self) -> Any:
        return self.objective.dtype

    def initial(self) -> Array:
        return jnp.zeros((), self.dtype)

    def __call__(self, log_weight: Array, step: Array) -> tuple[Array, tuple[Array, Array]]:
        return self.objective(dataclasses.replace(self.others, log_weight=log_weight), step)
