"""Losses for `learn`: functions of the validation predictions and targets, whose mean is taken."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import poison, precise, pytree, static
from jshort.diagnostics.leakage import Design
from jshort.kernels.encoder import Encoder
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import nuisances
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
    predictions: Array, targets: Array, temperature: float = 0.1
) -> Float[Array, " n"]:
    """Each row's cross-entropy, with `predictions / temperature` as logits.

    The model must be fitted to one-hot classes, or to a single column of 0 and 1. Its predictions
    then lie near [0, 1], which is why the temperature is low. Validation targets are coded the
    same way, or are class indices.
    """
    if predictions.ndim == 1 or predictions.shape[1] == 1:
        predictions, targets = predictions.reshape(-1, 1), targets.reshape(-1, 1) * 1
        predictions, targets = (jnp.hstack([1 - a, a]) for a in (predictions, targets))
    if targets.ndim == 1:
        targets = jax.nn.one_hot(targets, predictions.shape[1])
    targets = targets.astype(predictions.dtype)
    coded = jnp.all(targets >= 0) & jnp.all(jnp.abs(targets.sum(axis=1) - 1) < 1e-3)
    return poison(coded, optax.softmax_cross_entropy(predictions / temperature, targets))


class RowBound:
    """A loss that holds something about each of the rows that it is meant for."""

    def _check_length(self, held: int, predictions: Array) -> None:
        if held != len(predictions):
            raise ValueError(f"the loss describes {held} rows, but is given {len(predictions)}")


@pytree
class _WorstGroup(RowBound):
    codes: Array
    loss: Loss
    count: int = static()

    def __call__(self, predictions: Array, targets: Array) -> Array:
        self._check_length(len(self.codes), predictions)
        rows = self.loss(predictions, targets)
        if rows.shape[:1] != predictions.shape[:1]:
            raise ValueError("worst_group needs a loss that returns one value for each row")
        rows = rows.reshape(len(rows), -1).mean(axis=1)
        sums = jax.ops.segment_sum(rows, self.codes, self.count)
        sizes = jax.ops.segment_sum(jnp.ones_like(rows), self.codes, self.count)
        return jnp.max(sums / jnp.maximum(sizes, 1), where=sizes > 0, initial=-jnp.inf)


@pytree
class _LeakagePenalty(RowBound):
    nuisance: Subspace
    weight: Array
    loss: Loss
    rows: int = static()

    @precise
    def __call__(self, predictions: Array, targets: Array) -> Array:
        self._check_length(self.rows, predictions)
        design = Design.of(self.nuisance, self.rows, predictions.dtype)
        leak = design.explained(predictions.reshape(self.rows, -1)).mean()
        return jnp.mean(self.loss(predictions, targets)) + self.weight.astype(leak.dtype) * leak


def worst_group(labels: ArrayLike, loss: Loss = squared_error, levels: int | None = None) -> Loss:
    """The largest mean of `loss` over the groups, given one label for each validation row.

    With `levels`, the labels are integer codes below it, and may be traced.
    """
    (part,) = nuisances(groups(labels, levels=levels))
    return _WorstGroup(part.data, Encoder.of(loss), part.size)


def leakage_penalty(
    z: Any, weight: ArrayLike, loss: Loss = squared_error, given: Any = None
) -> Loss:
    """`loss`, plus `weight` times the variance of the predictions that `z` explains linearly.

    The penalty has the units of squared error, so with that loss the weight has none. `z` and
    `given` describe the validation rows, and are read as `jshort.leakage` reads them.
    """
    nuisance = infer("z", z, given)
    rows = len(nuisances(nuisance)[0].data)
    return _LeakagePenalty(
        nuisance, check.positive("weight", weight, zero=True), Encoder.of(loss), rows
    )
