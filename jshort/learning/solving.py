"""The stages of learning: choose the ridge, descend, and pool what could not be pooled sooner."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jshort._workarounds.threads import blas_for
from jshort.fitting import prepared
from jshort.learning.job import REFITTING, Job
from jshort.learning.judges import Apart, Pooled
from jshort.learning.loop import Descent, State
from jshort.learning.objective import Objective, Parameters, initial
from jshort.learning.refitting import Minibatches, refit_for
from jshort.learning.search import search

PATIENCE = 20
"""Under a prior, a few strengths and a weight settle long before the steps run out."""
Solution = tuple[Objective, Parameters, State, Any]
"""With the state of the main descent, and whether a ridge too low for this precision was wanted."""


def solve(job: Job, descent: Descent, batches: tuple[Any, int] | None = None) -> Solution:
    """`batches` are the key and the size of any minibatches."""
    with blas_for(len(job.data)):
        objective, floored = search(job, descent.default()) if job.search else (None, False)
        if objective is not None:
            job = job.replace(ridge=objective.problem.ridge)
        if job.train & REFITTING:
            return jax.block_until_ready((*_refitting(job, descent, batches), floored))
        if objective is None and job.judge is Apart:
            objective = Objective.of(job, prepared(job.method, job.data, job.ridge))
        objective = objective or refit_for(job).objective(Parameters())
        settles = job.cautious and job.stop is None and job.train <= {"strengths"}
        patience = PATIENCE if settles and descent.optimizer is None else None
        state = descent.run(objective, initial(objective), patience)
        return objective, state.best, state, floored


def _refitting(
    job: Job, descent: Descent, batches: tuple[Any, int] | None
) -> tuple[Objective, Parameters, State]:
    """Many parameters could bend the pooled rows' leave-one-out loss, so those rows join last."""
    first = job.replace(judge=Apart) if job.judge is Pooled else job
    refit = refit_for(first)
    descended = refit if batches is None else Minibatches(first, *batches)
    state = descent.run(descended, refit.initial(), heavy="kernel" in job.train)
    if job.judge is not Pooled:
        return refit.objective(state.best), state.best, state
    objective = refit.for_job(job.replace(stop=None)).objective(state.best)
    by_weight = Partial(Objective.at_weight, objective, state.best)
    log_weight = descent.default().run(by_weight, np.zeros((), descent.dtype), PATIENCE).best
    return objective, dataclasses.replace(state.best, log_weight=log_weight), state
