"""All that a fit on explicit features needs to know of its rows, in a form that adds up."""

import dataclasses
import hashlib
import re
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, is_key, own_precision, program
from jshort._pytree import pytree, static
from jshort.ridge.basis import orthonormal_basis
from jshort.ridge.method import Method, checked_ridge
from jshort.ridge.plain import failure, reduce
from jshort.ridge.problem import Problem
from jshort.solvers.moments import Moments
from jshort.solvers.primal import Features, Primal
from jshort.subspaces.base import Subspace
from jshort.subspaces.levels import conversion, scales, united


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
            object.__setattr__(self, "coding", repr(scales(self.subspace).tolist()))

    @property
    def dtype(self) -> np.dtype:
        """The precision that it was summed in, and will be solved in."""
        return self.moments.weight.dtype

    def __add__(self, other: "Statistics") -> "Statistics":
        if not isinstance(other, Statistics):
            return NotImplemented
        if fingerprint(self) != fingerprint(other):
            raise ValueError(
                "these statistics differ in their kernel, landmarks, outputs or precision. Give "
                "every shard the same landmarks, as points"
            )
        if np.isnan(np.hstack([scales(self.subspace), scales(other.subspace)])).any():
            raise ValueError(
                "these statistics cannot be added, since covariates that are passed into jit leave "
                "their units behind. Pass in the numbers, and call subspaces.covariates inside"
            )
        return merged(self, other)

    def __radd__(self, other: int) -> "Statistics":
        """So that the built-in `sum` works."""
        return self if other == 0 else NotImplemented

    @own_precision
    def prepare(self, ridge: ArrayLike = 1.0, intercept: bool = True) -> Problem:
        """What `jshort.prepare` would give on all the rows, at a cost that is free of them."""
        method = Method(self.features.kernel, intercept=bool(intercept))
        summary = self.features, self.moments, self.subspace.unnamed()
        problem = _prepare(*summary, method, checked_ridge(ridge, self.dtype), self.output_shape)
        return check.require(problem.ok, problem, lambda: failure(problem))

    @own_precision
    def covariances(self) -> Array:
        """(d, k): the vectors that span the subspace, such as Φᵀz for a unit centred column z."""
        return _covariances(self.features, self.moments, self.subspace.unnamed())


@own_precision
def merged(a: Statistics, b: Statistics) -> Statistics:
    """The sum, for statistics that are known to share their features."""
    left, right = _with_levels_of(b, a), _with_levels_of(a, b)
    shifted = right.moments.converted(*conversion(scales(right.subspace), scales(left.subspace)))
    return dataclasses.replace(left, moments=left.moments + shifted, rows=a.rows + b.rows)


def fingerprint(summary: Statistics) -> bytes:
    """A digest of all that must agree before moments can be added."""
    kernel, anchors = summary.features.kernel, getattr(summary.features, "anchors", None)
    # Without memory addresses, which differ between processes.
    structure = re.sub("0x[0-9a-f]+", "", str(jax.tree.structure(kernel)))
    digest = hashlib.sha256(f"{structure}{summary.output_shape}{summary.dtype}".encode())
    for leaf in jax.tree.leaves((kernel, anchors)):
        if not is_key(leaf):
            digest.update(np.asarray(leaf, np.float32).tobytes())
    return digest.digest()


def _with_levels_of(other: Statistics, own: Statistics) -> Statistics:
    """`own`, with room for groups that its rows did not have."""
    subspace, places = united(own.subspace, other.subspace)
    width = sum(part.width for part in subspace.parts)
    if np.array_equal(places, np.arange(width)):
        return own
    targets = len(own.moments.value_mean) - len(places)
    moments = own.moments.widened(np.r_[:targets, targets + places], targets + width)
    return dataclasses.replace(own, subspace=subspace, moments=moments)


@program("shape")
def _prepare(
    features: Features, moments: Moments, subspace: Subspace, method: Method, ridge: Any, shape: Any
) -> Problem:
    space = Primal.of(features, moments, subspace, method.intercept)
    basis, inverse = orthonormal_basis(space, subspace), method.invert(space, ridge)
    return Problem(method, None, ridge, *reduce(space, basis, ridge, inverse), shape)


@compiled()
def _covariances(features: Features, moments: Moments, subspace: Subspace) -> Array:
    space = Primal.of(features, moments, subspace, True)
    return space.span(subspace.resolve(space)).coef
