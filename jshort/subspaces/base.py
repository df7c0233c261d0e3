"""What every subspace provides, and sums of subspaces."""

import abc
import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jshort._pytree import pytree
from jshort.spaces.space import Space, Vectors


class Subspace(abc.ABC):
    """A description of what to remove, resolved against the kernel and rows of each fit.

    `a + b` spans both, and has the two as its parts.
    """

    @property
    @abc.abstractmethod
    def parts(self) -> tuple["Part", ...]: ...

    def __add__(self, other: "Subspace") -> "Subspace":
        return Union(self.parts + other.parts) if isinstance(other, Subspace) else NotImplemented

    def __radd__(self, other: Any) -> "Subspace":
        """So that the built-in `sum` works."""
        return self if other == 0 else NotImplemented

    def columns(self, n: int, dtype: Any) -> Float[Array, "n c"]:
        """The numbers that the parts attach to each training row, side by side."""
        return jnp.hstack([part.own_columns(n, dtype) for part in self.parts])

    def take(self, rows: Any) -> "Subspace":
        """The same description for some of the training rows, given as a slice or as indices."""
        return Union(tuple(part.take(rows) for part in self.parts))

    def unnamed(self) -> "Subspace":
        """Without the names of its groups, which would compile a program anew for other names."""
        return Union(tuple(part.unnamed() for part in self.parts))

    def located(self) -> list[tuple["Part", slice]]:
        """Each part, with the place of its own among `columns`."""
        ends = itertools.accumulate(part.width for part in self.parts)
        return [(p, slice(end - p.width, end)) for p, end in zip(self.parts, ends, strict=True)]

    def resolve(self, space: Space) -> list[Vectors]:
        """Vectors that span each part, in a space whose rows have `columns`."""
        return [part.vectors(space, columns) for part, columns in self.located()]


@pytree
class Union(Subspace):
    terms: tuple["Part", ...]

    @property
    def parts(self) -> tuple["Part", ...]:
        return self.terms


class Part(Subspace):
    """A subspace that is not a sum."""

    @property
    def parts(self) -> tuple["Part", ...]:
        return (self,)

    @property
    def width(self) -> int:
        """The number of columns that this part attaches to each training row."""
        return 0

    @property
    def graded(self) -> bool:
        """Whether a longer vector is to be removed more strongly than a shorter one."""
        return False

    def own_columns(self, n: int, dtype: Any) -> Float[Array, "n width"]:
        return jnp.zeros((n, 0), dtype)

    def take(self, rows: Any) -> "Part":
        return self

    def unnamed(self) -> "Part":
        return self

    def through(self, encode: Callable[[Array], Array]) -> "Part":
        """The same description for inputs that have been through `encode`."""
        return self

    def validate(self, x: Array) -> None:
        """Raise if this part cannot describe the training rows `x`."""

    @abc.abstractmethod
    def vectors(self, space: Space, columns: slice) -> Vectors:
        """Vectors that span this part. `columns` locates its own among the space's."""
