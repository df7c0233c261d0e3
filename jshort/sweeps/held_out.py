"""Held-out predictions on folds, with the subspace re-estimated in each."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Bool, Float

from jshort.ridge.basis import orthonormal_basis
from jshort.ridge.method import Method
from jshort.ridge.plain import mixture, reduce
from jshort.ridge.reduced import Reduced
from jshort.solvers.data import Data
from jshort.solvers.dual import Dual
from jshort.solvers.lanczos import lanczos
from jshort.solvers.moments import Moments
from jshort.solvers.primal import Primal
from jshort.spaces.gram import Gram
from jshort.spaces.space import Space, Span
from jshort.spaces.system import Inverse, factorise
from jshort.sweeps.folds import Folds, weights_in

Predictions = tuple[Float[Array, "folds ridges h cores outputs"], Bool[Array, "folds ridges"]]
"""For each core, and whether they can be trusted."""


def on_folds(
    method: Method,
    data: Data,
    cores: Array | None,
    ridges: Array,
    folds: Folds,
    everywhere: Folds,
    capacity: int,
) -> Predictions:
    """For `folds`, which are some of those in `everywhere`."""
    space_for = _spaces(method.space(data), data, everywhere)

    def on_fold(counts: Any, test: Any) -> tuple[Array, Array]:
        space = space_for(counts.astype(data.dtype))
        basis = orthonormal_basis(space, data.subspace)
        inverse_for = _inverses(space, basis[0], ridges.min(), capacity)

        def at_ridge(ridge: Array) -> tuple[Array, Array]:
            functions, _, reduced, solved = reduce(space, basis, ridge, inverse_for(ridge))
            predictions, ok = for_cores(functions.evaluate(data.x[test]), reduced, cores)
            return predictions, ok & solved

        return jax.vmap(at_ridge)(ridges)

    return jax.vmap(on_fold)(folds.train, folds.test)


def _spaces(whole: Any, data: Data, folds: Folds) -> Callable[[Array], Space]:
    """From how often a fold trains on each row to its space, sharing the work on the rows.

    Test rows get zero weight in one Gram matrix. Or a fold's moments are the sum of those of the
    other folds' test rows.
    """
    weights, intercept = data.row_weights(), whole.intercept
    if isinstance(whole, Dual):
        unweighted = Gram(whole.gram.matrix, whole.gram.coupling)
        shared = whole.kernel, whole.rows, whole.origin, unweighted
        return lambda counts: Dual.over(*shared, data.replace(weights=counts * weights), intercept)
    features, x, values = whole.features, data.x, data.values()
    if not folds.partition:
        return lambda counts: Primal.over(
            features, data.replace(weights=counts * weights), intercept
        )

    def of_test_rows(fold: Folds) -> Moments:
        return features.moments(x[fold.test], values[fold.test], weights_in(fold, weights))

    parts = jax.lax.map(of_test_rows, folds)
    return lambda counts: Primal.of(
        features, parts.total(counts[folds.test[:, 0]]), data.subspace, intercept
    )


def _inverses(space: Space, basis: Span, least: Array, capacity: int) -> Callable[[Array], Inverse]:
    """For each ridge from `least` up: one Krylov basis serves them all, or else each factorises."""
    if isinstance(space, Dual) and capacity:
        rhs = jnp.hstack(list(space.sides(basis).values()))
        if 2 * rhs.shape[1] <= len(rhs):
            krylov = lanczos(space.gram, rhs, least, capacity)
            return lambda ridge: Partial(lambda solution, _: solution, krylov.solve(ridge))
    return lambda ridge: factorise(space.gram, ridge)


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
