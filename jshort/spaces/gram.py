"""The Gram matrix of the training rows, kept in the cheapest form that multiplies."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jshort._blocks import block_rows, length, map_rows
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel, Rows, kronecker_product
from jshort.spaces.limits import check_dense


@pytree
class Unstored:
    """A kernel's matrix on some rows, computed anew in blocks for each product."""

    kernel: Kernel
    rows: Rows
    dtype: jnp.dtype = static()

    @property
    def shape(self) -> tuple[int, int]:
        size = length(self.rows) * self.kernel.outputs
        return size, size

    def __matmul__(self, v: Array) -> Array:
        return self.kernel.apply(self.rows, self.rows, v)

    def diagonal(self) -> Array:
        singles = jax.tree.map(lambda a: a[:, None], self.rows)
        return jax.vmap(lambda row: self.kernel.gram(row, row).diagonal())(singles).ravel()

    def __getitem__(self, index: Int[Array, " r"]) -> Float[Array, "r n"]:
        p, chosen = self.kernel.outputs, jnp.arange(len(index))
        block = self.kernel.gram(jax.tree.map(lambda a: a[index // p], self.rows), self.rows)
        return block.reshape(len(index), p, -1)[chosen, index % p]

    def stored(self) -> Array:
        """In equal blocks if they fit exactly, so that each stage of a kernel stays in cache."""
        n, size = length(self.rows), self.shape[0]
        most = block_rows(size)
        block = next((b for b in range(most, most // 4, -1) if n % b == 0 and n > 4 * b), n)

        def gram(rows: Rows) -> Array:
            return self.kernel.gram(rows, self.rows).reshape(length(rows), -1)

        return map_rows(gram, self.rows, block).reshape(size, size)


@pytree
class Gram:
    """G = (S K S) ⊗ B, kept as its factors. The diagonal S and the coupling B are optional."""

    matrix: Float[Array, "n n"] | Unstored
    coupling: Float[Array, "p p"] | None = None
    scale: Float[Array, " n"] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        size = self.matrix.shape[0] * (1 if self.coupling is None else len(self.coupling))
        return size, size

    @property
    def dtype(self) -> jnp.dtype:
        return self.matrix.dtype

    def __matmul__(self, v: Array) -> Array:
        def scaled(v: Array) -> Array:
            if self.scale is None:
                return self.matrix @ v
            return self.scale[:, None] * (self.matrix @ (self.scale[:, None] * v))

        return scaled(v) if self.coupling is None else kronecker_product(scaled, self.coupling, v)

    def left_factor(self) -> Float[Array, "n n"]:
        """S K S."""
        matrix = self.matrix
        if isinstance(matrix, Unstored):
            check_dense(matrix.shape[0], self.dtype)
            matrix = matrix.stored()
        return matrix if self.scale is None else self.scale[:, None] * matrix * self.scale[None]

    def dense(self) -> Array:
        left = self.left_factor()
        return left if self.coupling is None else jnp.kron(left, self.coupling)

    def diagonal(self) -> Array:
        left = self.matrix.diagonal() * (1 if self.scale is None else self.scale**2)
        return left if self.coupling is None else jnp.kron(left, self.coupling.diagonal())

    def mean_diagonal(self) -> Array:
        return self.diagonal().mean()

    def take(self, index: Int[Array, " r"]) -> Float[Array, "r n"]:
        """Some of the rows of G."""
        p = 1 if self.coupling is None else len(self.coupling)
        left = self.matrix[index // p]
        if self.scale is not None:
            left *= self.scale[index // p, None] * self.scale[None]
        if self.coupling is None:
            return left
        return (left[:, :, None] * self.coupling[index % p, None]).reshape(len(index), -1)
