"""Choose the ridge: try one in each decade, and average them by how plausible each is.

The best of many ridges on a few rows is mostly luck, so we take the mean of the logarithm under a
posterior. The likelihood is the loss after the other settings have been learned at that ridge. The
prior is Jeffreys': it is large where the fit changes with the ridge, and so has no mass on the
plateaus at either end of the range.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool

from jshort._blocks import spread_rows
from jshort._jax import compiled, eps, in_transform, program
from jshort.learning.held_out import HeldOut, checked_loss
from jshort.learning.job import REMOVING, Job
from jshort.learning.judges import MOST_LEFT_OUT, LeftOut, Uncertainty, plain_errors
from jshort.learning.loop import Descent
from jshort.learning.objective import Objective, Parameters
from jshort.learning.refitting import NewRidge
from jshort.losses import Loss
from jshort.ridge.method import Method
from jshort.solvers.dual import Dual

MOST_ROWS, MOST_VALIDATION = 1200, 256
"""A Gram matrix of more rows, and more validation rows, are sampled for the search."""
TRIAL_PATIENCE = 5
"""The search needs each ridge's least loss only roughly."""
TRAINING_SHARPNESS = 7.0
"""Beside validation rows, the training rows' own loss counts as much as 28 more of them would."""
LEAN = 0.35
"""Beside validation rows, the prior is also times ridge^LEAN: simple fits survive shifts better."""


def search(job: Job, descent: Descent) -> tuple[Objective, Bool[Array, ""]]:
    """The objective at the chosen ridge, and whether the loss still falls at the least one."""
    rows, pilot = len(job.data), _pilot(job)
    refit = NewRidge.of(pilot)
    # The rounding of the Gram matrix, relative to its trace, sets the least ridge.
    least = max(round(math.log10(100 * eps(job.data))), -11)
    ridges = _ridges(refit, np.logspace(least, 1, 2 - least) * rows / len(pilot.data))
    at = functools.partial(_at, refit, loss=checked_loss(None, job.data.y, job.data.y))

    def trial(ridge: Array) -> tuple[Array, Array, Array]:
        objective, start, plain_loss, errors = at(ridge)
        return descent.run(objective, start, TRIAL_PATIENCE).least, plain_loss, errors

    with jax.debug_nans(False):  # the least ridges are expected to fail
        if in_transform(job, ridges):
            trials = jax.lax.map(trial, ridges)
        else:
            trials = jax.tree.map(lambda *a: np.stack(a), *map(trial, np.asarray(ridges)))
    sharpness = jax.eval_shape(lambda: at(ridges[0])[0]).sharpness
    ridge, floored = _average(ridges, trials, sharpness, job.judge is not LeftOut)
    if len(pilot.data) < rows:
        refit = NewRidge.of(job)
    elif jax.tree.structure(pilot) == jax.tree.structure(job) and pilot.rows is job.rows:
        return at(ridge)[0], floored
    return refit.for_job(job.replace(ridge=ridge)).objective(Parameters()), floored


def _pilot(job: Job) -> Job:
    """The job that stands in for this one: on fewer rows, and with strengths for any effects."""
    job = job.replace(stop=None, train=frozenset({"strengths"} if job.train & REMOVING else ()))
    if job.judge is not LeftOut:
        job = job.replace(rows=job.rows.at_most(MOST_VALIDATION))
    many = len(job.data) > MOST_ROWS
    if many and isinstance(jax.eval_shape(Method.space, job.method, job.data), Dual):
        job = job.take(spread_rows(len(job.data), MOST_ROWS))
        return job.replace(method=job.method.replace(solver=None))
    return job


@compiled()
def _ridges(refit: NewRidge, shares: np.ndarray) -> Array:
    trace = refit.space.gram.diagonal().sum()
    return jax.lax.stop_gradient(jnp.where(trace > 0, trace, 1) * shares.astype(trace.dtype))


@program()
def _at(refit: NewRidge, ridge: Array, loss: Loss) -> tuple[Objective, Parameters, Array, Array]:
    """Also the plain fit's loss and errors, on training rows that are left out."""
    job = refit.job.replace(ridge=ridge)
    problem, space, inverse = refit.for_job(job).solved(Parameters())
    most = MOST_LEFT_OUT if job.judge is LeftOut else MOST_VALIDATION
    rows = HeldOut.training(job.data, loss).at_most(most)
    errors = plain_errors(problem, rows, Uncertainty.at(rows.x, problem, space, inverse))
    plain_loss = rows.measure(rows.y - errors.reshape(rows.y.shape))
    if rows.weights is not None:
        errors *= jnp.sqrt(rows.weights)[:, None, None]
    objective = Objective.of(job, problem, space, inverse)
    return objective, objective.initial(), plain_loss, errors.ravel()


@compiled("shifted")
def _average(ridges: Array, trials: tuple, sharpness: float, shifted: bool) -> tuple[Array, Array]:
    """The posterior mean of the ridge's logarithm, and whether the loss falls past the least."""
    costs, plain, errors = jax.lax.stop_gradient(trials)
    ok = jnp.isfinite(costs) & jnp.isfinite(plain)
    surprise = sharpness * _log_ratio(costs, ok) + shifted * TRAINING_SHARPNESS * _log_ratio(
        plain, ok
    )
    lowest = ok.argmax()
    floored = ~ok.any() | (surprise[lowest] < surprise[lowest + 1] - 0.02)

    # A quadratic spline through the decades, from its slopes.
    surprise = jnp.where(ok, surprise, surprise.max(where=ok, initial=0) + 10)
    between = jnp.arange(len(ridges) - 1, dtype=ridges.dtype) + 0.5
    decades = jnp.arange(16 * (len(ridges) - 1), dtype=ridges.dtype) / 16 + 1 / 32
    slopes = jnp.interp(decades, between, jnp.diff(surprise))
    surprise = (jnp.cumsum(slopes) - slopes / 2) / 16

    changes = jnp.nan_to_num(jnp.mean(jnp.diff(errors, axis=0) ** 2, axis=1))
    changes /= jnp.where(changes.max() > 0, changes.max(), 1)
    log_prior = jnp.interp(decades, between, jnp.log(changes + eps(changes) ** 2) / 2)
    log_prior += shifted * LEAN * math.log(10) * decades
    return ridges[0] * 10 ** (jax.nn.softmax(log_prior - surprise) @ decades), floored


def _log_ratio(values: Array, ok: Array) -> Array:
    """log(values / the least), in a form that also suits a loss of 0 or less."""
    least = values.min(where=ok, initial=jnp.inf)
    unit = jnp.maximum(jnp.abs(least), eps(values) * jnp.abs(values).max(where=ok, initial=0))
    return jnp.log1p((values - least) / jnp.where(unit > 0, unit, 1))
