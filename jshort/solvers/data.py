"""The training rows of a fit, once they have been checked."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jshort import _checks as check
from jshort._blocks import pad, stand_ins
from jshort._jax import is_traced
from jshort._pytree import pytree
from jshort.subspaces.base import Subspace
from jshort.subspaces.reading import covariates


@pytree
class Data:
    x: Array
    y: Array
    """It has no columns if only the subspace is wanted."""
    subspace: Subspace
    """With whatever it knows of each row, such as a nuisance."""
    weights: Float[Array, " n"] | None = None

    @classmethod
    def checked(cls, x: Any, y: Any, subspace: Any, sample_weight: Any = None) -> "Data":
        """Check the user's arguments, and bring the numbers to one dtype."""
        x, y = check.rows("x", x), check.rows("y", y, (1, 2))
        weights = None if sample_weight is None else check.weights(sample_weight)
        check.same_length(x=x, y=y, sample_weight=weights)
        check.survives_cast("y", y, dtype := check.float_type(x, y))
        return cls.of(x, check.cast(y, dtype), subspace, weights).without_weightless()

    @classmethod
    def of(cls, x: Any, y: Any, subspace: Any, weights: Any = None) -> "Data":
        """From valid arrays, in the dtype of `y`. No subspace stands for a constant nuisance."""
        subspace = covariates(np.zeros(len(x), np.float32)) if subspace is None else subspace
        if not isinstance(subspace, Subspace):
            raise ValueError(
                "subspace must come from jshort.subspaces, such as subspaces.covariates(z) for "
                f"numbers or subspaces.groups(labels); got {type(subspace).__name__}"
            )
        for part in subspace.parts:
            part.validate(x)
        check.survives_cast("x", x, y.dtype)
        return cls(check.inputs(x, y.dtype), y, subspace.unnamed(), check.cast(weights, y.dtype))

    def __len__(self) -> int:
        return len(self.x)

    @property
    def dtype(self) -> np.dtype:
        return self.y.dtype

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.y.shape[1:]

    def row_weights(self) -> Float[Array, " n"]:
        return jnp.ones(len(self), self.dtype) if self.weights is None else self.weights

    def columns(self) -> Float[Array, "n c"]:
        """The numbers that the subspace attaches to each row."""
        return self.subspace.columns(len(self), self.dtype)

    def values(self) -> Float[Array, "n v"]:
        """The targets, then the columns."""
        return jnp.column_stack([self.y, self.columns()])

    def replace(self, **changes: Any) -> "Data":
        return dataclasses.replace(self, **changes)

    def take(self, rows: Any) -> "Data":
        """Some of the rows, given as a slice or as indices."""
        weights = None if self.weights is None else self.weights[rows]
        return Data(self.x[rows], self.y[rows], self.subspace.take(rows), weights)

    def without_weightless(self) -> "Data":
        """With copies of other rows in the place of those of zero weight, which no model may hold.

        The shapes stay, so that nothing compiles again.
        """
        if self.weights is None or is_traced(self.weights) or np.all(np.asarray(self.weights)):
            return self
        return self.take(stand_ins(np.asarray(self.weights) > 0)).replace(weights=self.weights)

    def padded(self, size: int) -> "Data":
        """With copies of the last row, of zero weight, until there are `size`."""
        n = len(self)
        weights = np.ones(n, self.dtype) if self.weights is None else self.weights
        longer = self.take(slice(n) if size == n else pad(np.arange(n), size))
        return longer.replace(weights=pad(weights, size, zeros=True))
