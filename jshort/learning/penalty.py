"""A removal as a small linear system, in which a step of learning changes only a few blocks.

Every removal has the form μ = L (N + LᵀWL)⁻¹ Lᵀb. Here L = VR, where the columns V are fixed and R
has one block for each part, so that VᵀWV and Vᵀb are computed once for all steps.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jshort._jax import eps, identity
from jshort._pytree import pytree, static
from jshort.learning.removal import Keep, Removal, penalty_columns, penalty_roots
from jshort.ridge.problem import Problem


@pytree
class Columns:
    """V, with the products that do not depend on the odds."""

    vectors: Float[Array, "k k"]
    """In the frame of W."""
    w: Float[Array, "k k"]
    b: Float[Array, "k t"]

    @classmethod
    def of(cls, problem: Problem, removal: Removal | Keep) -> "Columns":
        reduced = problem.reduced
        w = reduced.w + jnp.diag(reduced.guard)
        if isinstance(removal, Keep):
            return cls(identity(w), w, reduced.b)
        vectors = reduced.layout.frame.T @ jnp.hstack(penalty_columns(removal, problem))
        return cls(vectors, vectors.T @ w @ vectors, vectors.T @ reduced.b)


@pytree
class Penalty:
    """The system `matrix` z = `side`, whose solution gives μ = V R z."""

    matrix: Float[Array, "k k"]
    side: Float[Array, "k t"]
    roots: list[Array]
    """The blocks of R. A number stands for that multiple of the identity."""
    sizes: tuple[int, ...] = static()

    @classmethod
    def of(
        cls, problem: Problem, columns: Columns, removal: Removal | Keep, excess: Array | None
    ) -> "Penalty":
        """A part with an `excess` is aimed past zero, at minus that share of the plain fit's."""
        if isinstance(removal, Keep):
            roots, sizes = [jnp.sqrt(1 - removal.fraction)], (problem.rank,)
            return cls(columns.w, roots[0] * columns.b, roots, sizes)
        roots, sizes, b = penalty_roots(removal, problem), problem.reduced.layout.sizes, columns.b
        if excess is not None:
            b *= 1 + excess[np.repeat(np.arange(len(sizes)), sizes), None]
        seen = _times(_times(columns.w, roots, sizes).T, roots, sizes)
        if len(sizes) > 1 or not roots[0].ndim:
            # Vectors that overlap make this singular, and high odds round the identity away.
            seen += 4 * eps(seen) * len(seen) ** 0.5 * jnp.diag(seen.diagonal())
        return cls(identity(seen) + seen, _times(b.T, roots, sizes).T, roots, sizes)

    def scale(self, matrix: Float[Array, "... k"]) -> Float[Array, "... k"]:
        """`matrix` R."""
        return _times(matrix, self.roots, self.sizes)

    def amounts(self, z: Float[Array, "k t"]) -> Float[Array, "k t"]:
        """R z, the amount of each column of V to take from the fit."""
        return _times(z.T, [root.T for root in self.roots], self.sizes).T


def _times(matrix: Array, blocks: list[Array], sizes: tuple[int, ...]) -> Array:
    pieces = jax.lax.split(matrix, sizes, axis=matrix.ndim - 1)
    return jnp.concatenate(list(map(jnp.dot, pieces, blocks)), axis=-1)
