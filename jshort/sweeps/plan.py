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
from jshort.diagnostics.evidence import Evidence, mixed_squares
from jshort.diagnostics.leakage import NuisanceBasis
from jshort.kernels.base import Kernel
from jshort.ridge.method import Method
from jshort.solvers.data import Data
from jshort.solvers.primal import Primal
from jshort.spaces.space import root_weights
from jshort.subspaces.base import Subspace
from jshort.sweeps import cross_fit
from jshort.sweeps.folds import Folds, LeaveOneOut, weights_in
from jshort.sweeps.held_out import Predictions, on_folds
from jshort.sweeps.leave_one_out import leave_one_out

Scores = dict[str, Any]
"""The fields of a `Grid` that are measured, for one kernel."""
LEAKS: tuple[str, ...] = "leakage", "proven", "forecast", "gap"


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
    subjects: Any
    """A code for each test row of each fold, or None if they are all independent."""
    fitted_to_nuisance: bool = static()
    """Whether removal reads the nuisance of the rows, and so fits its sampling error too."""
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
        targets, means = data.y[rows].reshape(len(rows), 1, -1), self.constants()[:, None]
        scale, t = root_weights(weights / weights.sum())[:, None, None], targets.shape[2]
        basis = self.nuisance and NuisanceBasis.of(
            self.nuisance.take(rows), len(rows), data.dtype, weights
        )

        def distance(ends: Array, other: Array) -> Float[Array, " settings"]:
            return (
                mixed_squares(*self._mixtures(scale * (ends - other))).reshape(-1, t).mean(axis=1)
            )

        def score(item: tuple[Array, Array]) -> Scores:
            (ends, step), ok = self._ends(item[0]), item[1].all()
            leaks = dict.fromkeys(LEAKS) if basis is None else self._leaks(basis, ends - means)
            scores = {"loss": distance(ends, targets), "variance": distance(ends, means), **leaks}
            scores = jax.tree.map(lambda array: poison(ok, array), scores)
            baseline = jnp.sum((scale * (means - targets)) ** 2) / t
            return scores | {"baseline": baseline, "step": step, "ok": ok}

        return jax.lax.map(score, jax.tree.map(lambda a: a.swapaxes(0, 1), held_out))

    def _leaks(self, basis: NuisanceBasis, ends: Float[Array, "rows ends t"]) -> Scores:
        """Each setting's figures, for its worst output."""
        (values, mix), t = self._mixtures(ends), ends.shape[2]
        # Shorting may cancel a prediction down to rounding, relative to the target.
        size = jnp.resize(jnp.abs(self.data.y).reshape(-1, t).max(axis=0), values.shape[2:])
        evidence = Evidence.of(basis, values, mix, self.subjects, size)
        expected = evidence.expected(mix[:, -1:] * float(self.fitted_to_nuisance))
        gap = basis.worst(evidence.gaps.reshape(len(evidence.gaps), -1))
        figures = poison(basis.chance < 1, expected), *evidence.bounds(), gap
        return {name: a.reshape(-1, t).max(axis=1) for name, a in zip(LEAKS, figures, strict=True)}

    @program()
    def predictions(self, held_out: Array, setting: int) -> Float[Array, "rows outputs"]:
        """One setting's, from those for its ridge."""
        ends = self._ends(held_out)[0]
        if self.keeps is None:
            return ends[:, 1 + setting]
        return ends[:, 1] + self.keeps[setting] * (ends[:, 0] - ends[:, 1])

    def _ends(self, held_out: Array) -> tuple[Float[Array, "rows ends outputs"], Any]:
        """One ridge's plain and shorted predictions, and the cross-fitted step if there is one."""
        step = None
        if self.cross_fit:
            y = self.fitted_data().y
            z = y[:, self.data.y[0].size :][self.folds.test]
            means = self._fold_means(y)[:, None, None]
            held_out, step = cross_fit.corrected(held_out - means, z, self._weights())
            held_out += means[..., : held_out.shape[-1]]
        return held_out.reshape(-1, *held_out.shape[2:]), step

    def _mixtures(self, ends: Array) -> tuple[Float[Array, "rows e c"], Float[Array, "s e"]]:
        """Each keep mixes the plain and the shorted predictions. Cores are only more columns."""
        if self.keeps is None:
            return ends[:, 1:].reshape(len(ends), 1, -1), jnp.ones((1, 1), ends.dtype)
        return ends, jnp.column_stack([self.keeps, 1 - self.keeps])

    @compiled()
    def constants(self) -> Float[Array, "rows outputs"]:
        """The held-out predictions of the constant model."""
        return jnp.repeat(self._fold_means(self.data.y), self.folds.test.shape[1], axis=0)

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
