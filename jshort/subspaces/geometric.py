"""Subspaces given by vectors, by pairs of points, or by the shape of the data."""

from collections.abc import Callable
from typing import Any

from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._pytree import pytree, static
from jshort.spaces.space import Space, Vectors
from jshort.subspaces.base import Part, Subspace


@pytree
class Directions(Part):
    matrix: Float[Array, "d k"]

    def vectors(self, space: Space, columns: slice) -> Vectors:
        return space.directions(self.matrix.astype(space.gram.dtype))


@pytree
class Principal(Part):
    rank: int = static()

    def vectors(self, space: Space, columns: slice) -> Vectors:
        return space.principal(self.rank)


@pytree
class Pairs(Part):
    x: Array
    moved: Array
    rank: int | None = static()

    @property
    def graded(self) -> bool:
        return self.rank is None

    def through(self, encode: Callable[[Array], Array]) -> Part:
        return Pairs(encode(self.x), encode(self.moved), self.rank)

    def validate(self, x: Any) -> None:
        if self.x.shape[1:] != x.shape[1:]:
            raise ValueError(
                f"the rows of the pairs have shape {self.x.shape[1:]}, "
                f"but the training rows have shape {x.shape[1:]}"
            )

    def vectors(self, space: Space, columns: slice) -> Vectors:
        vectors = space.differences(self.x, self.moved, self.rank)
        if not self.graded:
            return vectors
        # As extra rows of the fit, the pairs together would now weigh as much as the training rows.
        return Vectors(vectors.coef * (space.moments.weight / len(self.x)) ** 0.5, vectors.points)


def directions(vectors: ArrayLike) -> Subspace:
    """The span of the columns of `vectors`, of shape (d, k) or (d,), in explicit features."""
    matrix = check.rows("vectors", vectors, (1, 2))
    return Directions(matrix.reshape(len(matrix), -1))


def principal(rank: int) -> Subspace:
    """The `rank` leading directions of the uncentred feature covariance, largest first."""
    return Principal(check.count("rank", rank))


def pairs(x: ArrayLike, x_moved: ArrayLike, rank: int | None = None) -> Subspace:
    """The directions in which the features move from `x` to `x_moved`.

    Each row of `x_moved` is that row of `x` with only the nuisance changed. The pairs need no
    targets, and need not be training rows.

    With no `rank` the pairs are *graded*: every direction counts, and `learn` removes each more
    strongly the further the pairs move along it. With a `rank`, only that many leading directions
    count, and all equally.
    """
    before, after = check.rows("x", x), check.rows("x_moved", x_moved)
    check.same_length(x=before, x_moved=after)
    if before.shape != after.shape:
        raise ValueError(f"x has shape {before.shape}, but x_moved has shape {after.shape}")
    if rank is None:
        return Pairs(before, after, None)
    if check.count("rank", rank) > len(before):
        raise ValueError(f"rank is {rank}, but there are only {len(before)} pairs")
    return Pairs(before, after, int(rank))
