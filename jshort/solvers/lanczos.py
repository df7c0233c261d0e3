"""Solve (G + λI) X = B for many ridges from one block Krylov basis, which no shift changes.

Block Lanczos builds orthonormal V₁, V₂, … with B = V₁β₀ and G Vⱼ = Vⱼ₋₁βⱼ₋₁ᵀ + Vⱼαⱼ + Vⱼ₊₁βⱼ.
Each ridge then solves a block tridiagonal system. Keeping the basis orthogonal halves the
iterations or better, and makes the answer exact by the time that it spans every row.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap
from jaxtyping import Float, Int

from jshort._jax import eps, identity, on_cpu, precise, safe_rsqrt
from jshort._pytree import pytree
from jshort.operators import lapack
from jshort.spaces.gram import Gram
from jshort.spaces.system import accuracy

CHUNK = 32
"""About how many vectors of the basis a CPU reads at once. Accelerators take 16 times as many."""


@pytree
class Krylov:
    """Blocks that were not needed are zero."""

    basis: Float[Array, "capacity n"]
    alphas: Float[Array, "blocks c c"]
    betas: Float[Array, "blocks c c"]
    """βⱼ₋₁ beside αⱼ, so the first is the right-hand side in the basis."""
    used: Int[Array, ""]
    """How many blocks were needed, by any of the systems."""

    def solve(self, ridge: Array) -> Float[Array, "n c"]:
        """Eliminate from the last block up, so that Yⱼ = −Fⱼ Yⱼ₋₁, and then substitute down."""
        eye = identity(self.alphas)

        def eliminate(done: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            (schur, factors), j = state, self.used - 1 - done
            factor = lapack.solve_positive(self.alphas[j] + ridge * eye - schur, self.betas[j])
            return self.betas[j].T @ factor, factors.at[j].set(factor)

        _, factors = jax.lax.fori_loop(0, self.used, eliminate, (0 * eye, 0 * self.betas))
        _, blocks = jax.lax.scan(lambda y, factor: (-factor @ y, -factor @ y), -eye, factors)
        return jnp.einsum("jc,jn->nc", blocks.reshape(-1, len(eye)), self.basis)


def lanczos(gram: Gram, rhs: Float[Array, "n c"], least: Array, capacity: int) -> Krylov:
    """A basis of about `capacity` vectors at most, that solves for every ridge from `least` up.

    Under `vmap` all the systems share each product with G, and stop together.
    """

    def batched(size: int, is_batched: list, gram: Gram, rhs: Array, least: Array) -> tuple:
        axes = jax.tree.map(lambda batched: 0 if batched else None, is_batched[0])
        multiply = jax.vmap(lambda g, v: (g @ v.T).T, (axes, 0))
        floor = jax.vmap(Gram.mean_diagonal, (axes,), axis_size=size)(gram) * eps(rhs)
        rhs, least = jnp.broadcast_to(rhs, (size, *rhs.shape[-2:])), least.min()
        krylov = _iterate(lambda v: multiply(gram, v), rhs, least, floor, capacity)
        return krylov, Krylov(True, True, True, False)  # pyright: ignore[reportArgumentType]

    @custom_vmap
    def single(gram: Gram, rhs: Array, least: Array) -> Krylov:
        krylov, _ = batched(1, [False], gram, rhs, least)
        return Krylov(krylov.basis[0], krylov.alphas[0], krylov.betas[0], krylov.used)

    single.def_vmap(batched)
    return single(gram, rhs, least)


@precise
def _iterate(
    multiply: Callable[[Array], Array],
    rhs: Float[Array, "systems n c"],
    least: Array,
    floor: Float[Array, " systems"],
    capacity: int,
) -> Krylov:
    """Batched by hand, since vmap would turn each update of the basis into a scatter.

    Blocks are held as rows, (systems, c, n).
    """
    (systems, n, c), dtype = rhs.shape, rhs.dtype
    chunk = c * max(1, CHUNK * (1 if on_cpu() else 16) // c)
    blocks = -(-capacity // chunk) * chunk // c
    eye, put = jnp.eye(c, dtype=dtype)[None], jax.lax.dynamic_update_slice_in_dim

    def extend(state: tuple) -> tuple:
        _, krylov, v, previous, beta, schur, residual = state
        j = krylov.used
        basis = put(krylov.basis, v, j * c, 1)
        image = multiply(v) - beta @ previous
        alpha = v @ image.mT

        def project(i: Array, w: Array) -> Array:
            old = jax.lax.dynamic_slice_in_dim(basis, i * chunk, chunk, 1)
            return w - (old @ w.mT).mT @ old

        def orthogonalise(state: tuple) -> tuple:
            """A faint column is magnified with what it has left of the basis, so it goes again."""
            passes, _, q, total = state
            q, r = lapack.qr(jax.lax.fori_loop(0, j * c // chunk + 1, project, q).mT)
            sizes = jnp.abs(r.diagonal(axis1=1, axis2=2))
            faint = (sizes > 0) & (sizes < 1e-3 * sizes.max(axis=1, keepdims=True))
            return passes + 1, faint.any() & (passes == 0), q.mT, r @ total

        state = 0, True, image - alpha @ v, jnp.broadcast_to(eye, alpha.shape)
        _, _, q, r = jax.lax.while_loop(lambda state: state[1], orthogonalise, state)
        turn, news, vt = lapack.svd(r)
        coupling = news[..., None] * vt
        # The residual for the least ridge is the next block times this, by an LDLᵀ recurrence.
        lower = lapack.solve_positive(alpha + least * eye - schur, coupling.mT).mT
        residual = -lower @ residual
        unsolved = jnp.sum(residual**2, axis=1).max(axis=1, keepdims=True) > accuracy(rhs) ** 2
        # Once nothing new is left, QR makes up directions that the basis already has.
        live = unsolved & (news > floor[:, None] + 100 * eps(v) * news[:, :1])
        following, coupling = (jnp.where(live[..., None], a, 0) for a in (turn.mT @ q, coupling))
        alphas = put(krylov.alphas, alpha[:, None], j, 1)
        betas = put(krylov.betas, beta[:, None], j, 1)
        krylov = Krylov(basis, alphas, betas, j + 1)
        return live.any(), krylov, following, v, coupling, lower @ coupling.mT, residual

    first, start = lapack.qr(rhs)
    squares, zeros = jnp.sum(start**2, 1, keepdims=True), jnp.zeros((systems, blocks, c, c), dtype)
    empty = Krylov(jnp.zeros((systems, blocks * c, n), dtype), zeros, zeros, jnp.array(0))
    residual = start * safe_rsqrt(squares, squares > 0)
    state = (True, empty, first.mT, 0 * first.mT, start, zeros[:, 0], residual)
    return jax.lax.while_loop(lambda s: s[0] & (s[1].used < blocks), extend, state)[1]
