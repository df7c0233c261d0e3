"""Covariance shorting, with the threshold chosen on validation rows."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled
from jshort._pytree import pytree
from jshort.learning.held_out import HeldOut
from jshort.losses import Loss, squared_error
from jshort.operators.spectral import Spectrum, rounding
from jshort.ridge.model import Model
from jshort.ridge.plain import failure, training_rows
from jshort.ridge.problem import Problem


@pytree
class Threshold:
    """What `choose_threshold` found.

    Attributes:
        threshold: The best one, for `spectral_projector(problem.covariance(), threshold)`.
        model: The model with that effect applied.
        thresholds: All that were tried. Entry j removes j directions, or more if they are tied.
        losses: The validation loss for each.
    """

    threshold: Float[Array, ""]
    model: Model
    thresholds: Float[Array, " k+1"]
    losses: Float[Array, " k+1"]


def choose_threshold(
    problem: Problem, validation: tuple[ArrayLike, ArrayLike], loss: Loss | None = None
) -> Threshold:
    """Remove the directions of high feature variance, down to where validation loss is least.

    Prepare `problem` with `subspaces.principal(rank)`; if the last threshold wins, try a larger
    rank. `loss` is as for `learn`, but is squared error by default.
    """
    rows = HeldOut.checked("validation", training_rows(problem), validation, loss or squared_error)
    result = _choose(problem, rows)
    check.require(result.model.ok, result, lambda: failure(problem))
    message = "the validation loss is NaN or infinite, or a fit failed in this precision"
    return check.require(jnp.isfinite(result.losses), result, lambda: ValueError(message))


@compiled()
def _choose(problem: Problem, rows: HeldOut) -> Threshold:
    covariance, predictor = problem.covariance(), problem.at(rows.x)
    spectrum = Spectrum.of(covariance)
    falling = spectrum.values[::-1]
    thresholds = jnp.concatenate([2 * falling[:1], (falling[:-1] + falling[1:]) / 2, falling[-1:]])

    def model(threshold: Array) -> Model:
        kept = spectrum.values < threshold - rounding(covariance) * falling[0]
        return problem.solve(spectrum.compose(kept.astype(covariance.dtype)))

    losses = jax.lax.map(lambda t: rows.measure(predictor.predict(model(t))), thresholds)
    best = thresholds[jnp.nanargmin(losses)]
    return Threshold(best, model(best), thresholds, losses)
