"""Held-out predictions on folds, with the subspace re-estimated in each."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jshort.ridge.basis import orthonormal_basis, spanning_vectors
from jshort.ridge.problem import mixture
from jshort.ridge.reduced import Reduced, reduce
from jshort.ridge.task import Task
from jshort.sweeps.folds import Folds

Predictions = tuple[Float[Array, "folds ridges h cores outputs"], Bool[Array, "folds ridges"]]
"""For each core, and whether they can be trusted."""


def on_folds(
    task: Task, folds: Folds, ridges: Array, cores: Array | None, capacity: int
) -> Predictions:
    """A fold gives its test rows zero weight, so all the folds share one Gram matrix."""
    sample, whole = task.sample(), task.space()

    def on_fold(counts: Any, test: Array) -> tuple[Array, Array]:
        weights = counts.astype(task.dtype) * task.row_weights()
        space = whole.reweighted(dataclasses.replace(sample, weights=weights))
        basis = orthonormal_basis(space, spanning_vectors(space, task.subspace))
        inverse_for = space.share(basis.span, ridges.min(), capacity)

        def at_ridge(ridge: Array) -> tuple[Array, Array]:
            reduction = reduce(space, basis, ridge, inverse_for(ridge))
            values = reduction.functions.evaluate(task.x[test])
            predictions, ok = for_cores(values, reduction.reduced, cores)
            return predictions, ok & reduction.ok

        return jax.vmap(at_ridge)(ridges)

    return jax.vmap(on_fold)(folds.train, folds.test)


def for_cores(
    values: Float[Array, "h p t+k"], reduced: Reduced, cores: Array | None
) -> tuple[Float[Array, "h cores outputs"], Array]:
    """From [f₀, g] to predictions: for A = I, then for each core, or else for A = 0."""
    if cores is None:
        gains, ok = jax.vmap(reduced.for_keep)(jnp.zeros(1, values.dtype))
    else:
        gains, ok = jax.vmap(reduced.for_core)(cores)
    corrections = jnp.pad(gains @ reduced.b[None], ((1, 0), (0, 0), (0, 0)))
    predictions = jnp.einsum("hpj,sjt->hspt", values, jax.vmap(mixture)(corrections))
    return predictions.reshape(*predictions.shape[:2], -1), ok.all()
