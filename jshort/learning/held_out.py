"""Rows on which a loss is measured, and the loss that suits their targets."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jshort import _checks as check
from jshort._blocks import spread_rows
from jshort._jax import is_traced, namespace
from jshort._pytree import pytree
from jshort.losses import Loss, RowBound, as_pytree, cross_entropy, squared_error
from jshort.solvers.data import Data


@pytree
class HeldOut:
    x: Array
    y: Array
    loss: Loss
    weights: Array | None = None

    @classmethod
    def checked(cls, name: str, data: Data, rows: Any, loss: Loss | None) -> "HeldOut":
        if not isinstance(rows, tuple | list) or len(rows) != 2:
            raise ValueError(f"{name} must be a pair (x, y)")
        x = check.rows_like(f"{name} x", rows[0], data.x.shape[1:], data.dtype)
        y = check.inputs(check.rows(f"{name} y", rows[1]), data.dtype)
        check.same_length(**{f"{name} x": x, f"{name} y": y})
        return cls(x, y, checked_loss(loss, data.y, y))

    @classmethod
    def training(cls, data: Data, loss: Loss) -> "HeldOut":
        """The training rows themselves, which can be judged only by leaving each out."""
        return cls(data.x, data.y, loss, data.weights)

    def take(self, rows: Array) -> "HeldOut":
        loss = self.loss.take(rows, self.x) if isinstance(self.loss, RowBound) else self.loss
        weights = None if self.weights is None else self.weights[rows]
        return HeldOut(self.x[rows], self.y[rows], loss, weights)

    def at_most(self, count: int, key: Array | None = None) -> "HeldOut":
        return self if len(self.x) <= count else self.take(spread_rows(len(self.x), count, key))

    def can_join(self, data: Data) -> bool:
        """Whether `y` is shaped like the training targets, or stands for them as class indices."""
        indices = self.y.ndim == 1 and len(data.output_shape) == 1
        return indices or self.y.shape[1:] == data.output_shape

    def targets(self, data: Data) -> Array:
        """`y` coded as the training targets are, so that these rows can join a fit."""
        if not self.can_join(data):
            raise ValueError(
                f"the validation targets have shape {self.y.shape}, so they cannot be pooled with "
                f"training targets of shape {data.y.shape}. Reshape them, or pass pool=False"
            )
        if self.y.ndim == 1 and math.prod(data.output_shape) > 1:
            return jax.nn.one_hot(self.y, data.output_shape[0], dtype=data.dtype)
        return self.y.astype(data.dtype).reshape(-1, *data.output_shape)

    def measure(self, predictions: Array) -> Array:
        losses = self.loss(predictions, self.y)
        if self.weights is not None and jnp.shape(losses)[:1] == self.weights.shape:
            by_row = losses.reshape(len(losses), -1).mean(axis=1)
            losses = jnp.average(by_row, weights=self.weights)
        return jnp.mean(losses).astype(predictions.dtype)


def checked_loss(loss: Any, training: Array, judged: Array) -> Loss:
    """The user's loss as a pytree, or else the default for these targets."""
    if not (loss is None or callable(loss)):
        raise ValueError(f"loss must be a function, such as those in jshort.losses; got {loss!r}")
    if isinstance(loss, RowBound):
        return dataclasses.replace(loss, loss=loss.loss or checked_loss(None, training, judged))
    if loss is not None:
        return as_pytree(loss)
    indices = training.ndim == 2 and judged.ndim == 1
    if not indices and training.shape[1:] != judged.shape[1:]:
        return Partial(squared_error)  # which names the shapes
    classes = are_classes(training)
    if not indices:
        classes &= are_classes(judged)
    if is_traced(classes):
        return Partial(_for_either, classes)
    return Partial(_for_classes if classes else squared_error)


def are_classes(y: Any) -> Any:
    """Whether the targets are one column of 0 and 1, or one-hot."""
    xp, y = namespace(y), y.reshape(len(y), -1)
    return xp.all((y == 0) | (y == 1)) & ((y.shape[1] == 1) | xp.all(y.sum(axis=1) == 1))


def _for_classes(predictions: Array, targets: Array) -> Array:
    return cross_entropy(predictions, targets, temperature=None)


def _for_either(classes: Array, predictions: Array, targets: Array) -> Array:
    if predictions.shape != targets.shape:
        return _for_classes(predictions, targets)
    return jax.lax.cond(classes, _for_classes, squared_error, predictions, targets)
