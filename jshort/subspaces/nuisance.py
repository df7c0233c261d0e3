"""Subspaces spanned by the covariance of the features with a nuisance."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jshort import _checks as check
from jshort._jax import eps, identity, poison, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.operators.spectral import Spectrum, inverse_root
from jshort.spaces.space import ColumnMoments, Space, Vectors
from jshort.subspaces.base import Part, Subspace


@pytree
class Nuisance(Part):
    """Known for each training row. Its columns are its own, then those of `given`."""

    data: Array
    given: Subspace | None
    outputs: tuple[int, ...] | None = static()

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The number of columns of the nuisance itself."""

    @abc.abstractmethod
    def numbers(self, dtype: Any) -> Float[Array, "n size"]: ...

    @property
    def width(self) -> int:
        return self.size + (0 if self.given is None else sum(p.width for p in self.given.parts))

    def own_columns(self, n: int, dtype: Any) -> Array:
        own = self.numbers(dtype)
        return own if self.given is None else jnp.hstack([own, self.given.columns(n, dtype)])

    def take(self, rows: Any) -> Part:
        given = None if self.given is None else self.given.take(rows)
        return dataclasses.replace(self, data=self.data[rows], given=given)

    def unnamed(self) -> "Nuisance":
        return self.conditioned(self.given and self.given.unnamed())

    def conditioned(self, given: Subspace | None) -> "Nuisance":
        return dataclasses.replace(self, given=given)

    def validate(self, x: Any) -> None:
        name = "labels" if isinstance(self, Groups) else "z"
        check_rows(f"the subspace's {name}", self, x=x)

    def vectors(self, space: Space, columns: slice) -> Vectors:
        p, dtype = space.kernel.outputs, space.gram.dtype
        if self.outputs is not None and (p == 1 or max(self.outputs) >= p):
            raise ValueError(
                f"outputs={list(self.outputs)} needs a matrix-valued kernel that has them, such "
                f"as kernels.Separable(kernel, np.eye(outputs)); this kernel has {p}"
            )
        chosen = np.eye(p, dtype=dtype)[:, slice(None) if self.outputs is None else self.outputs]
        return space.covariances(self.combination(space.moments, columns), jnp.asarray(chosen))

    def combination(self, moments: ColumnMoments, columns: slice) -> Float[Array, "c size"]:
        """Turns centred columns into the nuisance, less its fit on `given`, of unit norm.

        A column that is constant, or that `given` explains, becomes zero.
        """
        scatter, k = moments.scatter[columns, columns], self.size
        rounding = moments.weight * (4 * eps(scatter) * moments.mean[columns]) ** 2
        scale = safe_rsqrt(scatter.diagonal(), scatter.diagonal() > rounding)
        scale = poison(jnp.isfinite(scatter.diagonal()), scale)
        mix = identity(scatter)[:, :k]
        if self.given is not None:
            correlation = scale[:, None] * scatter * scale[None]
            inner = correlation[k:, k:]
            whiten = inverse_root(inner, Spectrum.of(inner).cut(32 * eps(inner)))
            explained = whiten @ correlation[k:, :k]
            left = correlation.diagonal()[:k] - jnp.sum(explained**2, axis=0)
            mix = mix.at[k:].set(-whiten @ explained)
            mix *= safe_rsqrt(left, ~(left <= 256 * eps(left)))[None]
        return jnp.zeros((len(moments.mean), k), mix.dtype).at[columns].set(scale[:, None] * mix)


def nuisances(subspace: Subspace) -> list[Nuisance]:
    """The parts that are known for each row."""
    return [part for part in subspace.parts if isinstance(part, Nuisance)]


def throughout(subspace: Subspace | None) -> list[Nuisance]:
    """`nuisances`, each followed by those of its `given`."""
    parts = [] if subspace is None else nuisances(subspace)
    return [each for part in parts for each in (part, *throughout(part.given))]


def check_rows(name: str, subspace: Subspace | None, **others: Any) -> None:
    """Raise unless the nuisance of this name has a value for each row of the other arrays."""
    for part in () if subspace is None else nuisances(subspace):
        check.same_length(**others, **{name: part.data})


def combination(subspace: Subspace, moments: ColumnMoments) -> Float[Array, "c k"]:
    """`Nuisance.combination` for all such parts of a subspace, side by side."""
    located = subspace.located()
    return jnp.hstack([p.combination(moments, at) for p, at in located if isinstance(p, Nuisance)])


@dataclasses.dataclass(frozen=True)
class Scale:
    """Each column is held as (z − origin) / unit. No fit depends on them, so none is compared."""

    origins: tuple[float, ...] = dataclasses.field(compare=False)
    units: tuple[float, ...] = dataclasses.field(compare=False)
    curves: str = dataclasses.field(default="", compare=False)
    """A name for the columns that a kernel added, which mean something else in any other call."""


@pytree
class Covariates(Nuisance):
    data: Float[Array, "n k"]
    scale: Scale = static()

    @property
    def size(self) -> int:
        return self.data.shape[1]

    def numbers(self, dtype: Any) -> Array:
        return jnp.asarray(self.data).astype(dtype)


@dataclasses.dataclass(frozen=True)
class Levels:
    count: int
    names: Sequence[Any]
    guessed: bool = dataclasses.field(default=False, compare=False)
    """Whether these are integers, which count as groups only while there are at most two."""


@pytree
class Groups(Nuisance):
    data: Int[Array, " n"]
    levels: Levels = static()

    @property
    def size(self) -> int:
        return self.levels.count

    def unnamed(self) -> Nuisance:
        return dataclasses.replace(super().unnamed(), levels=Levels(self.size, range(self.size)))

    def numbers(self, dtype: Any) -> Array:
        valid = jnp.all((self.data >= 0) & (self.data < self.size))
        return poison(valid, jax.nn.one_hot(self.data, self.size, dtype=dtype))
