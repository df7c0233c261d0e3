"""The checked arguments of a sweep, and the work on one kernel, in chunks."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Bool, Float

from jshort._blocks import concatenate, pad
from jshort._jax import compiled, own_mesh, poison, program
from jshort._pytree import pytree, static
from jshort._threads import blas_for
from jshort.diagnostics.leakage import Design
from jshort.ridge.task import Task
from jshort.solvers.primal import Primal
from jshort.subspaces.base import Subspace
from jshort.sweeps import cross_fit
from jshort.sweeps.folds import Folds
from jshort.sweeps.held_out import Predictions, on_folds
from jshort.sweeps.leave_one_out import leave_one_out


class Scores(NamedTuple):
    loss: Float[Array, "ridges settings"]
    leakage: Float[Array, "ridges settings"] | None
    levelled: Float[Array, "ridges settings"] | None
    gap: Float[Array, "ridges settings"] | None
    forecast: Float[Array, "ridges settings"] | None
    nu: Float[Array, "ridges k t"] | None
    ok: Bool[Array, " ridges"]


class Chunks(NamedTuple):
    """How much to do at once."""

    folds: int
    ridges: int
    capacity: int
    """Of each fold's Krylov basis."""


@pytree
class Plan:
    """All of a sweep but its kernels and ridges."""

    task: Task
    folds: Folds
    keeps: Float[Array, " settings"] | None
    cores: Float[Array, "settings k k"] | None
    nuisance: Subspace | None
    cross_fit: bool = static()
    mesh: Mesh | None = static()

    def attempts(self, ridges: int, memory: float) -> list[Chunks]:
        """Ways to do the work, from the fastest to the surest.

        Small Krylov bases let more folds go together. Failing that come bases for the worst case,
        and then a factorisation for each fit, which resolves smaller ridges in float32. Half of
        `memory` goes to the bases, and half to what each ridge adds.
        """
        task, devices = self.task, 1 if self.mesh is None else self.mesh.size
        space, (folds, h) = jax.eval_shape(Task.space, task), self.folds.test.shape
        size, numbers = space.gram.shape[0], memory / task.dtype.itemsize / 2
        outputs, k = task.y.size // len(task.y), len(space.moments.mean) + 1
        cores = 2 if self.cores is None else len(self.cores) + 1
        pooled, columns = folds * h * (cores * (outputs + k * self.cross_fit) + k), outputs + 2 * k
        if self.folds.train is None:
            return [Chunks(folds, devices * _even(-(-ridges // devices), numbers / pooled), 0)]

        def chunks(capacity: int) -> Chunks:
            at_once = _even(-(-folds // devices), numbers / (size * (capacity or 3 * size)))
            per_ridge = 8 * size * columns if capacity else 3 * size**2
            return Chunks(
                devices * at_once, _even(ridges, numbers / (pooled + at_once * per_ridge)), capacity
            )

        if isinstance(space, Primal):
            return [chunks(0)]
        roomy = min(size + 2 * columns, max(int(numbers / size), 4 * columns))
        hopeful = min(roomy, 2048 + min(size // 8, 1024) + 16 * columns)
        direct = [0] if 3 * size**2 <= numbers else []
        return [chunks(capacity) for capacity in dict.fromkeys([hopeful, roomy, *direct])]

    def held_out(self, ridges: Array, chunks: Chunks, tick: Callable[[], None]) -> Predictions:
        """For one chunk of ridges, on all folds. `tick` is called after each piece of work."""
        results = []
        for folds in pieces(self.folds, chunks.folds):
            # Waiting for the last piece, not this one, lets the next program compile meanwhile.
            jax.block_until_ready(results[-1:])
            results.append(_held_out(self, folds, ridges, chunks.capacity))
            tick()
        return concatenate(results, len(self.folds.test))

    def score(self, ridges: Array, chunks: Chunks, tick: Callable[[], None]) -> Scores:
        # A Krylov basis gives LAPACK only thin blocks.
        with blas_for(0 if chunks.capacity else len(self.task.x)), own_mesh(self.mesh):
            scores = [
                self._score(self.held_out(r, chunks, tick)) for r in pieces(ridges, chunks.ridges)
            ]
            return jax.block_until_ready(concatenate(scores, len(ridges)))

    def pieces_of_work(self, ridges: int, chunks: Chunks) -> int:
        return -(-ridges // chunks.ridges) * -(-len(self.folds.test) // chunks.folds)

    @program()
    def _score(self, held_out: Predictions) -> Scores:
        task, rows, weights = self.task, self.folds.test.ravel(), self._weights().ravel()
        targets, shares = task.y[rows].reshape(len(rows), 1, -1), weights / weights.sum()
        levels = jnp.repeat(self._levels(task.y), self.folds.test.shape[1], axis=0)[:, None]
        design = None
        if self.nuisance is not None:
            design = Design.of(self.nuisance.take(rows), len(rows), task.dtype, weights)

        def score(item: tuple[Array, Array]) -> Scores:
            (predictions, nu), ok = self.pooled(item[0]), item[1].all()
            loss = poison(ok, shares @ jnp.mean((predictions - targets) ** 2, axis=2))
            if design is None:
                return Scores(loss, None, None, None, None, nu, ok)
            # Shorting may cancel a prediction down to rounding, which is relative to the target.
            size = jnp.tile(jnp.abs(targets).max(axis=(0, 1)), 2 * len(loss))
            both = jnp.hstack([predictions, predictions - levels]).reshape(len(rows), -1)
            r2, gap = (
                poison(ok, m.reshape(2, len(loss), -1).max(axis=2))
                for m in design.measure(both, size)
            )
            leakage, levelled = design.adjusted(r2)
            gap = jnp.where(design.contrasts.any(), gap[1], jnp.inf)
            forecast = jnp.minimum(r2[1] + design.chance, 1)
            return Scores(loss, leakage, levelled, gap, forecast, nu, ok)

        return jax.lax.map(score, jax.tree.map(lambda a: a.swapaxes(0, 1), held_out))

    @compiled()
    def pooled(self, held_out: Array) -> tuple[Float[Array, "rows settings outputs"], Array | None]:
        """One ridge's predictions for every setting, and the cross-fitted step if there is one."""
        nu = None
        if self.cross_fit:
            z, levels = self.unit_nuisance()[self.folds.test], self._levels(self.fitted_task().y)
            held_out, nu = cross_fit.corrected(held_out - levels[:, None, None], z, self._weights())
            held_out += levels[:, None, None, : held_out.shape[-1]]
        plain, others = jnp.split(held_out.reshape(-1, *held_out.shape[2:]), [1], axis=1)
        if self.keeps is None:
            return others, nu
        return others + self.keeps[None, :, None] * (plain - others), nu

    def unit_nuisance(self) -> Array:
        assert self.nuisance is not None
        return cross_fit.unit_nuisance(self.task, self.nuisance)

    @program()
    def fitted_task(self) -> Task:
        """The task with every output that has to be fitted."""
        if not self.cross_fit:
            return self.task
        return cross_fit.with_nuisance_targets(self.task, self.unit_nuisance())

    def _levels(self, y: Array) -> Float[Array, "folds outputs"]:
        """The mean of each fold's fitted values, if an intercept ties it to that of `y`.

        It falls as the held-out targets rise. In a nearly constant model that outweighs the rest
        of the prediction, and would hide its leak.
        """
        weights, y = self.task.row_weights(), y.reshape(len(y), -1)
        if not self.task.intercept:
            return jnp.zeros((len(self.folds.test), y.shape[1]), y.dtype)
        mean = (weights @ y / weights.sum())[None]
        weighted = weights[:, None] * (y - mean)
        if self.folds.train is None:
            return mean - weighted / (weights.sum() - weights)[:, None]
        counts = self.folds.train.astype(y.dtype)
        return mean + counts @ weighted / (counts @ weights)[:, None]

    def _weights(self) -> Float[Array, "folds h"]:
        return self.folds.test_weights(self.task.row_weights())


def pieces(tree: Any, size: int) -> Iterator[Any]:
    """Slices of the leading axis, the last padded so that all share one compilation."""
    for start in range(0, len(jax.tree.leaves(tree)[0]), size):
        yield jax.tree.map(lambda a: pad(a[start : start + size], size), tree)  # noqa: B023


def _even(total: int, most: float) -> int:
    """The least chunk size that needs no more chunks than `most` at a time would."""
    return -(-total // -(-total // max(1, int(most))))


@program("capacity")
def _held_out(plan: Plan, folds: Folds, ridges: Array, capacity: int) -> Predictions:
    """A mesh spreads the folds over its devices or, for leave-one-out, the ridges."""
    whole, spread = PartitionSpec(), PartitionSpec(plan.mesh and plan.mesh.axis_names)
    work: Callable[..., Predictions]
    arguments: tuple
    if folds.train is None:
        work, arguments = leave_one_out, (plan.fitted_task(), ridges, plan.cores)
        inputs, outputs = (whole, spread, whole), PartitionSpec(None, *spread)
    else:
        work = functools.partial(on_folds, capacity=capacity)
        arguments = plan.fitted_task(), folds, plan.folds, ridges, plan.cores
        inputs, outputs = (whole, spread, whole, whole, whole), spread
    if plan.mesh is not None:
        work = jax.shard_map(
            work, mesh=plan.mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )
    return work(*arguments)
