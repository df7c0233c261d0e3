"""The checked arguments of a sweep, and the work on one kernel, in chunks."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Float

from jshort._blocks import concatenate, pad
from jshort._jax import compiled, own_mesh, poison, program
from jshort._pytree import pytree, static
from jshort._workarounds.threads import blas_for
from jshort.diagnostics.leakage import NuisanceBasis
from jshort.kernels.base import Kernel
from jshort.ridge.method import Method
from jshort.solvers.data import Data
from jshort.solvers.primal import Primal
from jshort.subspaces.base import Subspace
from jshort.sweeps import cross_fit
from jshort.sweeps.folds import Folds, LeaveOneOut, weights_in
from jshort.sweeps.held_out import Predictions, on_folds
from jshort.sweeps.leave_one_out import leave_one_out

Scores = dict[str, Any]
"""The fields of a `Grid` that are measured, for one kernel."""


class Chunks(NamedTuple):
    """How much to do at once."""

    folds: int
    ridges: int
    capacity: int
    """Of each fold's Krylov basis."""


@pytree
class Plan:
    """All of a sweep but its ridges, for one of its kernels."""

    method: Method
    data: Data
    folds: Folds | LeaveOneOut
    keeps: Float[Array, " settings"] | None
    cores: Float[Array, "settings k k"] | None
    nuisance: Subspace | None
    cross_fit: bool = static()
    mesh: Mesh | None = static()

    def under(self, kernel: Kernel) -> "Plan":
        return dataclasses.replace(self, method=self.method.replace(kernel=kernel))

    def attempts(self, ridges: int, memory: float) -> list[Chunks]:
        """Ways to do the work, from the fastest to the surest.

        Small Krylov bases let more folds go together. Failing that come bases for the worst case,
        and then a factorisation for each fit, which resolves smaller ridges in float32. Half of
        `memory` goes to the bases, and half to what each ridge adds.
        """
        data, devices = self.data, 1 if self.mesh is None else self.mesh.size
        space, (folds, h) = jax.eval_shape(Method.space, self.method, data), self.folds.test.shape
        size, numbers = space.gram.shape[0], memory / data.dtype.itemsize / 2
        outputs, k = data.y.size // len(data), len(space.moments.mean) + 1
        cores = 2 if self.cores is None else len(self.cores) + 1
        stored, columns = folds * h * (cores * (outputs + k * self.cross_fit) + k), outputs + 2 * k
        if isinstance(self.folds, LeaveOneOut):
            return [Chunks(folds, devices * _even(-(-ridges // devices), numbers / stored), 0)]

        def chunks(capacity: int) -> Chunks:
            at_once = _even(-(-folds // devices), numbers / (size * (capacity or 3 * size)))
            per_ridge = 8 * size * columns if capacity else 3 * size**2
            return Chunks(
                devices * at_once, _even(ridges, numbers / (stored + at_once * per_ridge)), capacity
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
        with blas_for(0 if chunks.capacity else len(self.data)), own_mesh(self.mesh):
            scores = [
                self._score(self.held_out(r, chunks, tick)) for r in pieces(ridges, chunks.ridges)
            ]
            return jax.block_until_ready(concatenate(scores, len(ridges)))

    def pieces_of_work(self, ridges: int, chunks: Chunks) -> int:
        return -(-ridges // chunks.ridges) * -(-len(self.folds.test) // chunks.folds)

    @program()
    def _score(self, held_out: Predictions) -> Scores:
        data, rows, weights = self.data, self.folds.test.ravel(), self._weights().ravel()
        targets, shares = data.y[rows].reshape(len(rows), 1, -1), weights / weights.sum()
        means = jnp.repeat(self._fold_means(data.y), self.folds.test.shape[1], axis=0)[:, None]
        basis = self.nuisance and NuisanceBasis.of(
            self.nuisance.take(rows), len(rows), data.dtype, weights
        )

        def score(item: tuple[Array, Array]) -> Scores:
            (predictions, step), ok = self.joined(item[0]), item[1].all()
            loss = poison(ok, shares @ jnp.mean((predictions - targets) ** 2, axis=2))
            leakage = levelled = gap = forecast = None
            if basis is not None:
                # Shorting may cancel a prediction down to rounding, relative to the target.
                size = jnp.tile(jnp.abs(targets).max(axis=(0, 1)), 2 * len(loss))
                both = jnp.hstack([predictions, predictions - means]).reshape(len(rows), -1)
                r2, gaps = basis.measure(both, size)
                r2, (_, gap) = (
                    poison(ok, m.reshape(2, len(loss), -1).max(axis=2))
                    for m in (r2, basis.worst(gaps))
                )
                leakage, levelled = basis.adjusted(r2)
                forecast = jnp.minimum(r2[1] + basis.chance, 1)
            leaks = {"leakage": leakage, "levelled": levelled, "gap": gap, "forecast": forecast}
            return leaks | {"loss": loss, "step": step, "ok": ok}

        return jax.lax.map(score, jax.tree.map(lambda a: a.swapaxes(0, 1), held_out))

    @compiled()
    def joined(self, held_out: Array) -> tuple[Float[Array, "rows settings outputs"], Array | None]:
        """One ridge's predictions for every setting, and the cross-fitted step if there is one."""
        step = None
        if self.cross_fit:
            y = self.fitted_data().y
            z = y[:, self.data.y[0].size :][self.folds.test]
            means = self._fold_means(y)[:, None, None]
            held_out, step = cross_fit.corrected(held_out - means, z, self._weights())
            held_out += means[..., : held_out.shape[-1]]
        plain, others = jnp.split(held_out.reshape(-1, *held_out.shape[2:]), [1], axis=1)
        if self.keeps is None:
            return others, step
        return others + self.keeps[None, :, None] * (plain - others), step

    @program()
    def fitted_data(self) -> Data:
        """Cross-fitting also fits the nuisance, as further outputs that share the factorisation."""
        if not (self.cross_fit and self.nuisance):
            return self.data
        z = cross_fit.unit_nuisance(self.data, self.nuisance)
        return self.data.replace(y=jnp.column_stack([self.data.y, z]))

    def _fold_means(self, y: Array) -> Float[Array, "folds outputs"]:
        """The mean of each fold's fitted values, if an intercept ties it to that of `y`.

        It falls as the held-out targets rise. In a nearly constant model that outweighs the rest
        of the prediction, and would hide its leak.
        """
        weights, y = self.data.row_weights()[:, None], y.reshape(len(y), -1)
        if not self.method.intercept:
            return jnp.zeros((len(self.folds.test), y.shape[1]), y.dtype)
        mean, sums = weights.T @ y / weights.sum(), self.folds.trained_sums
        return mean + sums(weights * (y - mean)) / sums(weights)

    def _weights(self) -> Float[Array, "folds h"]:
        return weights_in(self.folds, self.data.row_weights())


def pieces(tree: Any, size: int) -> Iterator[Any]:
    """Slices of the leading axis, the last padded so that all share one compilation."""
    for start in range(0, len(jax.tree.leaves(tree)[0]), size):
        yield jax.tree.map(lambda a: pad(a[start : start + size], size), tree)  # noqa: B023


def _even(total: int, most: float) -> int:
    """The least chunk size that needs no more chunks than `most` at a time would."""
    return -(-total // -(-total // max(1, int(most))))


@program("capacity")
def _held_out(plan: Plan, folds: Any, ridges: Array, capacity: int) -> Predictions:
    """A mesh spreads the folds over its devices or, for leave-one-out, the ridges."""
    whole, spread = PartitionSpec(), PartitionSpec(plan.mesh and plan.mesh.axis_names)
    work: Callable[..., Predictions] = leave_one_out
    arguments: tuple = plan.method, plan.fitted_data(), plan.cores, ridges
    inputs, outputs = (whole, whole, whole, spread), PartitionSpec(None, *spread)
    if isinstance(folds, Folds):
        work = functools.partial(on_folds, capacity=capacity)
        arguments = *arguments, folds, plan.folds
        inputs, outputs = (whole, whole, whole, whole, spread, whole), spread
    if plan.mesh is not None:
        work = jax.shard_map(
            work, mesh=plan.mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )
    return work(*arguments)
