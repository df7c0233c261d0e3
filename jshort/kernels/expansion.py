"""Functions in a kernel's Hilbert space."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._blocks import block_rows, map_rows, map_rows_on_host
from jshort._jax import compiled, is_traced, wide_enough
from jshort._pytree import pytree, static
from jshort._workarounds.precision import in_float64
from jshort.kernels.base import Kernel, Rows


@pytree
class Expansion:
    """c functions at once: K(x, anchors) coef + offset, or φ(x)ᵀ coef + offset without anchors."""

    kernel: Kernel
    anchors: Rows | None
    coef: Float[Array, "m c"]
    offset: Float[Array, "p c"]
    row_shape: tuple[int, ...] = static()

    def replace(self, **changes: Any) -> "Expansion":
        return dataclasses.replace(self, **changes)

    def mix(self, matrix: Float[Array, "c j"]) -> "Expansion":
        """Linear combinations of the functions."""
        return self.replace(coef=self.coef @ matrix, offset=self.offset @ matrix)

    def columns(self, which: slice) -> "Expansion":
        return self.replace(coef=self.coef[:, which], offset=self.offset[:, which])

    def beside(self, other: "Expansion", shared: int) -> "Expansion":
        """The functions of both, whose first `shared` coefficients are on the same anchors."""
        offset = jnp.hstack([self.offset, other.offset])
        if self.anchors is None:
            return self.replace(coef=jnp.hstack([self.coef, other.coef]), offset=offset)
        common = jnp.hstack([self.coef[:shared], other.coef[:shared]])
        own = jax.scipy.linalg.block_diag(self.coef[shared:], other.coef[shared:])
        anchors = jax.tree.map(
            lambda ours, theirs: jnp.concatenate([ours, theirs[shared // len(offset) :]]),
            self.anchors,
            other.anchors,
        )
        return self.replace(anchors=anchors, coef=jnp.concatenate([common, own]), offset=offset)

    @compiled()
    def evaluate(self, x: Array) -> Float[Array, "n p c"]:
        """The values at rows that are known to be valid."""

        def block(inputs: Array) -> Array:
            return self.at_encoded(self.kernel.encode(inputs, self.coef.dtype))

        return map_rows(block, x, self._block_rows)

    def at_encoded(self, rows: Rows) -> Float[Array, "n p c"]:
        if self.anchors is None:
            return rows @ self.coef + self.offset[None]
        values = self.kernel.apply(rows, self.anchors, self.coef)
        return values.reshape(-1, *self.offset.shape) + self.offset[None]

    def __call__(self, x: ArrayLike, shape: tuple[int, ...] | None = None) -> Array:
        """The values at new rows, as (n, *shape) if asked, in the precision of the coefficients."""
        outside = check.float_type(self.coef)
        with wide_enough(self.coef.dtype):
            rows = check.rows_like(
                "x", x, self.row_shape, outside if is_traced(x) else self.coef.dtype
            )
            shape = (len(rows), *(self.offset.shape if shape is None else shape))
            # A float64 model keeps its precision inside a transform that is in float32.
            if is_traced(rows) and rows.dtype == outside != self.coef.dtype:
                return in_float64(self.evaluate)(rows).reshape(shape)
            if is_traced(self, rows):
                return self.evaluate(rows).astype(outside).reshape(shape)
            values = map_rows_on_host(self.evaluate, np.asarray(rows), self._block_rows)
            if not is_traced(values) and not (finite := np.isfinite(values)).all():
                self._refuse(int(np.argwhere(~finite)[0, 0]))
            return jax.device_put(values.reshape(shape))

    def _refuse(self, row: int) -> None:
        """Raise, unless the NaN is that of a fit that failed under a transform."""
        if np.isfinite(np.asarray(self.coef)).all():
            raise check.NumericalError(f"the kernel's values are not finite for row {row} of x")

    def squared_norms(self) -> Float[Array, " c"]:
        """‖f‖² in the kernel's Hilbert space. The offset is not counted."""
        if self.anchors is None:
            return jnp.sum(self.coef**2, axis=0)
        return jnp.sum(self.coef * self.kernel.apply(self.anchors, self.anchors, self.coef), axis=0)

    @property
    def _block_rows(self) -> int:
        return block_rows(max(len(self.coef) * len(self.offset), math.prod(self.row_shape)))
