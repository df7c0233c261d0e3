"""The loss as a function of the removal and the pooling weight, for one factorised problem."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jshort._jax import compiled, poison, program
from jshort._pytree import pytree
from jshort.kernels.expansion import Expansion
from jshort.learning.job import REMOVING, Job
from jshort.learning.judges import Apart, Judge, LeftOut, Pooled, Uncertainty, Verdict
from jshort.learning.penalty import Columns, Penalty
from jshort.learning.removal import Keep, Removal
from jshort.ridge.model import Model
from jshort.ridge.plain import mixture
from jshort.ridge.problem import Problem

FULL = 3.0
"""The log-odds at which a flat part is 95% gone. Higher ones take the removal beyond full."""
DOUBT = 2.5
"""Beside validation rows, graded pairs are mere candidates, and their prior peaks this far down."""
SPREADS = 3.0, 2.0, 2.0
"""The standard deviations of the normal priors on the log-odds, the reach and the log-weight."""


@pytree
class Parameters:
    """What the optimiser sees. Whatever is not trained is None."""

    removal: Removal | None = None
    reach: Float[Array, " parts"] | None = None
    """How far beyond full to aim each graded part, whose odds also set the faintest direction."""
    log_weight: Float[Array, ""] | None = None
    tilt: Float[Array, "m k"] | None = None
    log_ridge: Float[Array, ""] | None = None
    kernel: dict[str, Any] | None = None


@pytree
class Objective:
    job: Job
    problem: Problem
    columns: Columns
    judge: Judge
    functions: Expansion
    """f₀, then all that a `Verdict` corrects it by."""
    at_stop: Float[Array, "m p t+k+r"] | None
    ok: Bool[Array, ""]

    @staticmethod
    @program()
    def of(job: Job, problem: Problem, *solved: Any) -> "Objective":
        """`solved` is the space and its inverse, which rows that stay `Apart` do not need."""
        removal, rows = _trained_removal(job, problem), job.judged
        functions, ok = problem.functions, problem.ok
        columns = Columns.of(problem, removal or job.removal)
        if job.judge is Apart:
            judge = Apart.of(problem, columns, rows)
        elif job.judge is LeftOut:
            judge = LeftOut.of(problem, columns, rows, Uncertainty.at(rows.x, problem, *solved))
        else:
            sigma = Uncertainty.at(rows.x, problem, *solved)
            judge = Pooled.of(problem, columns, rows, sigma)
            functions = functions.beside(sigma.functions, shared=solved[0].gram.shape[0])
        if removal is None and isinstance(job.removal, Keep):
            ok &= problem.reduced.for_keep(job.removal.fraction)[1]
        at_stop = None if job.stop is None else functions.evaluate(job.stop.x)
        return Objective(job, problem, columns, judge, functions, at_stop, ok)

    @property
    def dtype(self) -> Any:
        return self.job.data.dtype

    @property
    def sharpness(self) -> float:
        """Settings are as plausible as loss^(−sharpness): half of what normal errors would give."""
        rows, pairs = len(self.judge.rows.x), getattr(self.judge, "pairs", None)
        return (rows if pairs is None else 2 / (1 / rows + 1 / len(pairs))) / 4

    def initial(self) -> Parameters:
        job, graded = self.job, self._graded
        return Parameters(
            removal=_trained_removal(job, self.problem),
            reach=jnp.asarray(graded / 2, self.dtype) if self._beyond and graded.any() else None,
            log_weight=jnp.zeros((), self.dtype) if job.judge is Pooled else None,
        )

    def __call__(self, params: Parameters, step: Array) -> tuple[Array, tuple[Array, Array]]:
        verdict = self.verdict(params)
        cost = loss = verdict.loss
        if self.job.cautious:
            # The least of this is the most plausible setting under the prior.
            cost += jnp.abs(loss) * jnp.expm1(self._surprise(params) / self.sharpness)
        if self.job.stop is None or self.at_stop is None:
            return cost, (loss, cost)
        predictions = self.at_stop @ mixture(verdict.correction)
        score = self.job.stop.measure(predictions.reshape(-1, *self.problem.output_shape))
        return cost, (loss, score)

    def at_weight(self, others: Parameters, log_weight: Array, step: Array) -> Any:
        """As a function of the log-weight alone."""
        return self(dataclasses.replace(others, log_weight=log_weight), step)

    def removal(self, params: Parameters) -> Removal | Keep:
        return self.job.removal if params.removal is None else params.removal

    def penalty(self, params: Parameters) -> Penalty:
        excess = None
        if params.removal is not None and self._beyond:
            past = (params.removal.log_odds - FULL) / 2
            past = past if params.reach is None else jnp.where(self._graded, params.reach, past)
            excess = jnp.maximum(past, 0) ** 2
        return Penalty.of(self.problem, self.columns, self.removal(params), excess)

    def verdict(self, params: Parameters) -> Verdict:
        verdict = self.judge(self.columns, self.penalty(params), params.log_weight)
        return verdict._replace(loss=poison(self.ok, verdict.loss))

    def model(self, verdict: Verdict) -> Model:
        function, shape = self.functions.mix(mixture(verdict.correction)), self.problem.output_shape
        ok = self.ok & jnp.isfinite(verdict.loss)
        return Model(function, verdict.correction, ok, shape, self.job.method.narrow)

    @property
    def _graded(self) -> np.ndarray:
        return np.array(self.problem.reduced.layout.graded)

    @property
    def _beyond(self) -> bool:
        """Only labelled rows can ask for more than full removal."""
        return self.job.train & REMOVING == {"strengths"} and self.job.judge is not LeftOut

    def _surprise(self, params: Parameters) -> Array:
        """Minus the logarithm of the prior, which is 0 at its peak."""
        doubt = (DOUBT * self._beyond * self._graded).astype(self.dtype)
        log_odds = None if params.removal is None else params.removal.log_odds + doubt
        terms = zip(SPREADS, (log_odds, params.reach, params.log_weight), strict=True)
        squares = [jnp.sum((v / spread) ** 2) for spread, v in terms if v is not None]
        return sum(squares, jnp.zeros((), self.dtype)) / 2


def _trained_removal(job: Job, problem: Problem) -> Removal | None:
    return Removal.init(problem, "effects" in job.train) if job.train & REMOVING else None


initial = compiled()(Objective.initial)
