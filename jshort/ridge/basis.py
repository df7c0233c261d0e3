"""An orthonormal basis of the subspace, in which the core is written."""

import itertools

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Float

from jshort._jax import eps, safe_rsqrt
from jshort._pytree import pytree, static
from jshort.operators.effects import orthonormalize
from jshort.operators.spectral import inverse_root, projector, root
from jshort.solvers.space import Space, Span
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

    def own_vectors(self) -> list[Array]:
        """`vectors`, part by part."""
        return jnp.split(self.vectors, list(itertools.accumulate(self.sizes))[:-1], axis=1)


@pytree
class Spanning:
    """The vectors of all parts side by side."""

    span: Span
    sizes: tuple[int, ...] = static()
    free: tuple[bool, ...] = static()
    """Which vectors are not covariances with a unit column."""


@pytree
class Basis:
    span: Span
    """The frame's axes, as vectors of the feature space."""
    layout: Layout
    dropped: Float[Array, "m k"]
    """`Span.values` for the share of each nuisance column that was taken for rounding error."""


def spanning_vectors(space: Space, subspace: Subspace) -> Spanning:
    parts = subspace.resolve(space)
    sizes = tuple(part.coef.shape[1] for part in parts)
    span = space.span(space.join(parts))
    owners = [p for p, size in zip(subspace.parts, sizes, strict=True) for _ in range(size)]
    free = tuple(part.width == 0 for part in owners)
    unsized = [part.width == 0 and not part.graded for part in owners]
    if not any(unsized):
        return Spanning(span, sizes, free)
    # Vectors with no natural length get the longest of the others', so that none looks negligible.
    lengths, is_free = jnp.sum(span.values * span.coef, axis=0), jnp.array(unsized)
    common = jnp.maximum(jnp.where(is_free, 0, lengths).max(), space.spread())
    factors = jnp.sqrt(jnp.where(common > 0, common, 1)) * safe_rsqrt(lengths, ~(lengths <= 0))
    return Spanning(span.mix(jnp.diag(jnp.where(is_free, factors, 1))), sizes, free)


def orthonormal_basis(space: Space, spanning: Spanning) -> Basis:
    span, sizes = spanning.span, spanning.sizes
    inner, spectrum = span.values.T @ span.coef, space.spectrum(span)
    frame = spectrum.vectors
    null = projector(inner, spectrum, spectrum.values == 0) @ frame
    coordinates, ends = root(inner, spectrum), list(itertools.accumulate(sizes))
    blocks = jnp.stack(
        [
            jnp.pad(block, ((0, 0), (0, max(sizes) - block.shape[1])))
            for block in jnp.split(coordinates, ends[:-1], axis=1)
        ]
    )
    floors = eps(inner) ** 0.5 * jnp.linalg.norm(stop_gradient(blocks), axis=1).max(axis=1)
    floors = jnp.maximum(floors, 32 * eps(inner) * jnp.sqrt(spectrum.values.max()))
    bases = jax.vmap(orthonormalize)(blocks, floors)
    layout = Layout(frame, null.T @ null, bases, coordinates, sizes)
    dropped = jnp.where(jnp.array([spanning.free]), 0, span.values @ null @ frame.T)
    return Basis(span.mix(inverse_root(inner, spectrum) @ frame), layout, stop_gradient(dropped))
