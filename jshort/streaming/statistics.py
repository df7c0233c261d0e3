"""All that a fit on explicit features needs to know of its rows, in a form that adds up."""

import dataclasses
import hashlib
import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, is_key, own_precision
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.ridge.fitting import prepared
from jshort.ridge.problem import Problem
from jshort.ridge.task import Task
from jshort.solvers.moments import Moments
from jshort.solvers.primal import Features, Primal
from jshort.solvers.space import Sample, Solver, Space
from jshort.subspaces.base import Subspace
from jshort.subspaces.levels import conversion, level_names, scales, united


@pytree
class Statistics:
    """A summary of any number of rows, made by `summarize`. Summaries of shards add with `+`.

    Attributes:
        rows: How many rows it covers.
    """

    features: Features
    moments: Moments
    subspace: Subspace
    """Without its rows."""
    output_shape: tuple[int, ...] = static()
    rows: int = static()
    coding: str = static(default="")
    """What the subspace leaves out of `jit`'s cache key, though a sum of statistics needs it."""

    def __post_init__(self) -> None:
        if isinstance(self.subspace, Subspace):
            coding = level_names(self.subspace), scales(self.subspace).tolist()
            object.__setattr__(self, "coding", repr(coding))

    @property
    def dtype(self) -> np.dtype:
        return self.moments.weight.dtype

    def __add__(self, other: "Statistics") -> "Statistics":
        if not isinstance(other, Statistics):
            return NotImplemented
        if self.fingerprint() != other.fingerprint():
            raise ValueError(
                "these statistics differ in their kernel, landmarks, outputs or precision. Give "
                "every shard the same landmarks, as points"
            )
        return self.merged(other)

    def __radd__(self, other: int) -> "Statistics":
        """So that the built-in `sum` works."""
        return self if other == 0 else NotImplemented

    @own_precision
    def prepare(self, ridge: ArrayLike = 1.0, intercept: bool = True) -> Problem:
        """What `jshort.prepare` would give on all the rows, at a cost that is free of them."""
        dtype = self.moments.weight.dtype
        x, y = (jnp.zeros((0, *s), dtype) for s in (self.features.row_shape, self.output_shape))
        penalty = check.cast(check.positive("ridge", ridge), dtype)
        solver = Summarised(self.features, self.moments)
        return prepared(
            Task(self.features.kernel, x, y, self.subspace, penalty, None, solver, intercept)
        )

    @own_precision
    def covariances(self) -> Array:
        """(d, k): the vectors that span the subspace, such as Φᵀz for a unit centred column z."""
        return _covariances(self.features, self.moments, self.subspace)

    @own_precision
    def merged(self, other: "Statistics") -> "Statistics":
        # The sum, for statistics that are known to share their features.
        left, right = self._with_levels_of(other), other._with_levels_of(self)
        shifted = right.moments.converted(
            *conversion(scales(right.subspace), scales(left.subspace))
        )
        return dataclasses.replace(
            left, moments=left.moments + shifted, rows=self.rows + other.rows
        )

    def _with_levels_of(self, other: "Statistics") -> "Statistics":
        """The same, with room for groups that these rows did not have."""
        subspace, places = united(self.subspace, other.subspace)
        width = sum(part.width for part in subspace.parts)
        if np.array_equal(places, np.arange(width)):
            return self
        targets = len(self.moments.value_mean) - len(places)
        moments = self.moments.widened(np.r_[:targets, targets + places], targets + width)
        return dataclasses.replace(self, subspace=subspace, moments=moments)

    def fingerprint(self) -> bytes:
        # A digest of all that must agree before moments can be added.
        kernel, anchors = self.features.kernel, getattr(self.features, "anchors", None)
        # Without memory addresses, which differ between processes.
        structure = re.sub("0x[0-9a-f]+", "", str(jax.tree.structure(kernel)))
        digest = hashlib.sha256(f"{structure}{self.output_shape}{self.dtype}".encode())
        for leaf in jax.tree.leaves((kernel, anchors)):
            if not is_key(leaf):
                digest.update(np.asarray(leaf, np.float32).tobytes())
        return digest.digest()


@pytree
class Summarised(Solver):
    """Stands in for rows that are gone."""

    features: Features
    totals: Moments

    def space(self, kernel: Kernel, sample: Sample, intercept: bool) -> Space:
        return Primal.of(self.features, self.totals, sample.columns.shape[1], intercept)


@compiled()
def _covariances(features: Features, moments: Moments, subspace: Subspace) -> Array:
    space = Primal.of(features, moments, sum(part.width for part in subspace.parts), True)
    return space.join(subspace.resolve(space)).coef
