"""An orthonormal basis of the subspace, in which the core is written."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort._jax import eps, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.operators.effects import orthonormalize
from jshort.operators.spectral import inverse_root, projector, root
from jshort.spaces.space import Space, Span
from jshort.subspaces.base import Subspace


@pytree
class Layout:
    """How the core's k coordinates relate to the subspace and to the frame that we compute in.

    The core's basis is C (CᵀC)^−½, for spanning vectors C. Redundant vectors give null directions,
    which are oblique in that basis, where they would swamp the tiny entries of W. So the algebra
    runs in the frame of CᵀC's eigenvectors, in which they are axes.
    """

    frame: Float[Array, "k k"]
    """Columns are the frame's axes in the core's coordinates. It is held constant."""
    null: Float[Array, "k k"]
    """The projection onto the null directions, in the frame."""
    bases: Float[Array, "parts k widest"]
    """An orthonormal basis of each part in the core's coordinates, padded with zero columns."""
    vectors: Float[Array, "k k"]
    """The columns of C, in the core's coordinates."""
    sizes: tuple[int, ...] = static()
    graded: tuple[bool, ...] = static()
    """`Part.graded`, for each part."""

    def own_vectors(self) -> Sequence[Array]:
        """`vectors`, part by part."""
        return jax.lax.split(self.vectors, self.sizes, axis=1)


Basis = tuple[Span, Layout]
"""The frame's axes as vectors of the feature space, and their place in the core."""


def spanning_vectors(space: Space, subspace: Subspace) -> Span:
    span = space.span(subspace.resolve(space))
    unsized = np.repeat(
        [part.width == 0 and not part.graded for part in subspace.parts], span.sizes
    )
    if not unsized.any():
        return span
    # Vectors with no natural length get the longest of the others', so that none looks negligible.
    lengths = jnp.sum(span.values * span.coef, axis=0)
    common = jnp.maximum(jnp.where(unsized, 0, lengths).max(), space.spread())
    factors = jnp.sqrt(jnp.where(common > 0, common, 1)) * safe_rsqrt(lengths, ~(lengths <= 0))
    return span.mix(jnp.diag(jnp.where(unsized, factors, 1)))


def orthonormal_basis(space: Space, subspace: Subspace, span: Span | None = None) -> Basis:
    """`span` stands in for the subspace's own `spanning_vectors`."""
    span = span or spanning_vectors(space, subspace)
    sizes, graded = span.sizes, tuple(part.graded for part in subspace.parts)
    inner, spectrum = span.values.T @ span.coef, space.spectrum(span)
    frame = spectrum.vectors
    null = projector(inner, spectrum, spectrum.values == 0) @ frame
    coordinates = root(inner, spectrum)
    blocks = jnp.stack(
        [
            jnp.pad(block, ((0, 0), (0, max(sizes) - block.shape[1])))
            for block in jax.lax.split(coordinates, sizes, axis=1)
        ]
    )
    floors = eps(inner) ** 0.5 * jnp.linalg.norm(stop_gradient(blocks), axis=1).max(axis=1)
    floors = jnp.maximum(floors, 32 * eps(inner) * jnp.sqrt(spectrum.values.max()))
    bases = jax.vmap(orthonormalize)(blocks, floors)
    is_nuisance = np.repeat([part.width > 0 for part in subspace.parts], sizes)
    dropped = stop_gradient(jnp.where(is_nuisance[None], span.values @ null @ frame.T, 0))
    axes = span.mix(inverse_root(inner, spectrum) @ frame, dropped)
    return axes, Layout(frame, null.T @ null, bases, coordinates, sizes, graded)
