"""Losses for `learn`: functions of the validation predictions and targets, whose mean is taken."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient
from jax.tree_util import Partial
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import eps, poison, precise, safe_rsqrt
from jshort._pytree import pytree
from jshort.diagnostics.leakage import NuisanceBasis
from jshort.kernels.function import UserFunction
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import check_rows
from jshort.subspaces.reading import groups, infer

__all__ = ["cross_entropy", "leakage_penalty", "squared_error", "worst_group"]

Loss = Callable[[Array, Array], Array]


def squared_error(predictions: Array, targets: Array) -> Float[Array, " n"]:
    """Each row's squared error, averaged over the outputs."""
    if predictions.shape != targets.shape:
        raise ValueError(
            f"the validation targets have shape {targets.shape}, "
            f"but the predictions for them have shape {predictions.shape}"
        )
    errors = predictions - targets.astype(predictions.dtype)
    return jnp.mean(errors.reshape(len(errors), -1) ** 2, axis=1)


def cross_entropy(
    predictions: Array, targets: Array, temperature: float | None = 0.1
) -> Float[Array, " n"]:
    """Each row's cross-entropy, with `predictions / temperature` as logits.

    The model must be fitted to one-hot classes, or to a single column of 0 and 1. Its predictions
    then lie near [0, 1], which is why the temperature is low. Validation targets are coded the
    same way, or are class indices.

    With `temperature=None` the temperature is fitted to these rows, so the loss ignores the scale
    of the predictions. That is what `learn` uses for classes.
    """
    scores, shares = _by_class(predictions, targets)
    coded = jnp.all(shares >= 0) & jnp.all(jnp.abs(shares.sum(axis=1) - 1) < 1e-3)
    if temperature is None:
        scores, shares = scores * inverse_temperature(scores, shares), _hedged(shares)
    return poison(coded, optax.softmax_cross_entropy(scores / (temperature or 1), shares))


def inverse_temperature(predictions: Array, targets: Array) -> Float[Array, ""]:
    """The factor that turns these predictions into the best logits. It is always positive."""
    scores, shares = _by_class(predictions, targets)
    square = jnp.mean(jnp.sum(scores**2, axis=1))
    unit = safe_rsqrt(square, square > 0)
    scores, shares = scores * unit, _hedged(shares)

    def slope(factor: Array) -> Array:
        return jnp.sum((jax.nn.softmax(factor * scores) - shares) * scores)

    def bisect(_: int, ends: Array) -> Array:
        middle = jnp.sqrt(ends.prod())
        return ends.at[(slope(middle) > 0).astype(int)].set(middle)

    # Scores that point the wrong way would get a factor of 0, and no gradient to turn them.
    least, most = bounds = jnp.array([0.3, 30.0], scores.dtype)
    factor = stop_gradient(jax.lax.fori_loop(0, 10, bisect, bounds).mean())
    # A Newton step finishes the search, and carries the derivative of its result.
    value, curvature = jax.jvp(slope, (factor,), (jnp.ones_like(factor),))
    return unit * jnp.clip(factor - value / (curvature + eps(scores)), least, most)


def _by_class(predictions: Array, targets: Array) -> tuple[Array, Array]:
    """A column for each class in both, with each row's scores centred."""
    if predictions.ndim == 1 or predictions.shape[1] == 1:
        predictions, targets = predictions.reshape(-1, 1), targets.reshape(-1, 1) * 1
        predictions, targets = (jnp.hstack([1 - a, a]) for a in (predictions, targets))
    if targets.ndim == 1:
        targets = jax.nn.one_hot(targets, predictions.shape[1])
    return predictions - predictions.mean(axis=1, keepdims=True), targets.astype(predictions.dtype)


def _hedged(shares: Array) -> Array:
    """Platt's smoothing: a few rows that are all classified rightly do not prove certainty."""
    rows, classes = shares.shape
    return (rows * shares + 2 / classes) / (rows + 2)


@pytree
class RowBound:
    """A loss that holds a nuisance for each of the rows that it is meant for."""

    nuisance: Subspace
    loss: Loss | None
    """None leaves the choice to `learn`, and is squared error elsewhere."""
    combine: Partial
    """From the nuisance, the predictions and the rows' losses to the whole loss."""

    def take(self, rows: Array, among: Array) -> "RowBound":
        check_rows("the loss", self.nuisance, validation=among)
        return dataclasses.replace(self, nuisance=self.nuisance.take(rows))

    @precise
    def __call__(self, predictions: Array, targets: Array) -> Array:
        check_rows("the loss", self.nuisance, validation=predictions)
        losses = (self.loss or squared_error)(predictions, targets)
        return self.combine(self.nuisance, predictions.reshape(len(predictions), -1), losses)


def _worst_group(labels: Subspace, predictions: Array, losses: Array) -> Array:
    if losses.shape[:1] != (n := len(predictions),):
        raise ValueError("worst_group needs a loss that returns one value for each row")
    members = labels.columns(n, losses.dtype)
    sums, sizes = losses.reshape(n, -1).mean(axis=1) @ members, members.sum(axis=0)
    return jnp.max(sums / jnp.maximum(sizes, 1), where=sizes != 0, initial=-jnp.inf)


def _penalised(weight: Array, z: Subspace, predictions: Array, losses: Array) -> Array:
    leak = NuisanceBasis.of(z, len(predictions), predictions.dtype).explained(predictions).mean()
    return jnp.mean(losses) + weight.astype(leak.dtype) * leak


def as_pytree(loss: Any) -> Loss:
    """Our own losses hold no state, so each compiles only once."""
    ours = loss is squared_error or loss is cross_entropy
    return Partial(loss) if ours else UserFunction.of(loss)


def worst_group(labels: ArrayLike, loss: Loss | None = None, levels: int | None = None) -> Loss:
    """The largest mean of `loss` over the groups, given one label for each validation row.

    By default `loss` is the one that `learn` would use for the targets. With `levels`, the labels
    are integer codes below it, and may be traced.
    """
    return RowBound(
        groups(labels, levels=levels).unnamed(), loss and as_pytree(loss), Partial(_worst_group)
    )


def leakage_penalty(
    z: Any, weight: ArrayLike, loss: Loss = squared_error, given: Any = None
) -> Loss:
    """`loss`, plus `weight` times the variance of the predictions that `z` explains linearly.

    The penalty has the units of squared error, so with that loss the weight has none. `z` and
    `given` describe the validation rows, and are read as `jshort.leakage` reads them.
    """
    amount = check.positive("weight", weight, zero=True)
    return RowBound(infer("z", z, given), as_pytree(loss), Partial(_penalised, amount))
