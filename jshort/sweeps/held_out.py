"""Held-out predictions on folds, with the subspace re-estimated in each."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jshort.ridge.basis import orthonormal_basis, spanning_vectors
from jshort.ridge.problem import mixture
from jshort.ridge.reduced import Reduced, reduce
from jshort.ridge.task import Task
from jshort.solvers.moments import Moments
from jshort.solvers.primal import Primal
from jshort.solvers.space import Space
from jshort.sweeps.folds import Folds

Predictions = tuple[Float[Array, "folds ridges h cores outputs"], Bool[Array, "folds ridges"]]
"""For each core, and whether they can be trusted."""


def on_folds(
    task: Task, folds: Folds, everywhere: Folds, ridges: Array, cores: Array | None, capacity: int
) -> Predictions:
    """For `folds`, which are some of those in `everywhere`."""
    space_for = _spaces(task, everywhere)

    def on_fold(counts: Any, test: Any) -> tuple[Array, Array]:
        space = space_for(counts.astype(task.dtype))
        basis = orthonormal_basis(space, spanning_vectors(space, task.subspace))
        inverse_for = space.share(basis.span, ridges.min(), capacity)

        def at_ridge(ridge: Array) -> tuple[Array, Array]:
            reduction = reduce(space, basis, ridge, inverse_for(ridge))
            values = reduction.functions.evaluate(task.x[test])
            predictions, ok = for_cores(values, reduction.reduced, cores)
            return predictions, ok & reduction.ok

        return jax.vmap(at_ridge)(ridges)

    return jax.vmap(on_fold)(folds.train, folds.test)


def _spaces(task: Task, folds: Folds) -> Callable[[Array], Space]:
    """From how often a fold trains on each row to its space, sharing the work on the rows.

    Test rows get zero weight in one Gram matrix. Or a fold's moments are the sum of those of the
    other folds' test rows.
    """
    whole = task.space()
    sample = dataclasses.replace(task.sample(), weights=None)
    if not (isinstance(whole, Primal) and folds.partition):
        return lambda counts: whole.reweighted(
            dataclasses.replace(sample, weights=counts * task.row_weights())
        )

    def of_test_rows(fold: Folds) -> Moments:
        rows = jax.tree.map(lambda a: a[fold.test], sample)
        weights = fold.test_weights(task.row_weights())
        return whole.features.moments(dataclasses.replace(rows, weights=weights))

    parts, columns = jax.lax.map(of_test_rows, folds), sample.columns.shape[1]
    return lambda counts: Primal.of(
        whole.features, parts.total(counts[folds.test[:, 0]]), columns, task.intercept
    )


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
