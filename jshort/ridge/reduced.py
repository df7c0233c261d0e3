"""The k×k problem that is left after the one large solve.

With f₀ the plain fit, ψ the coordinates and g = ψ − (the plain fit to ψ), the fit for a core A is

    f = f₀ − g μ,    μ = Γ b,    Γ = (A + (I − A) W)⁻¹ (I − A),    W = ⟨ψ, g⟩,    b = ⟨ψ, f₀⟩.

W, b, Γ and the correction μ are all held in the frame of `Layout`.
"""

import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array
from jax.lax import stop_gradient
from jaxtyping import Bool, Float

from jshort._jax import identity, symmetric
from jshort._pytree import pytree
from jshort.operators import lapack
from jshort.operators.effects import is_effect, saturate
from jshort.ridge.basis import Layout
from jshort.spaces.system import tolerance

Gain = tuple[Float[Array, "k k"], Bool[Array, ""]]
"""Γ, and whether it can be trusted."""


@pytree
class Reduced:
    w: Float[Array, "k k"]
    b: Float[Array, "k t"]
    noise: Float[Array, " k"]
    """The rounding error of W's diagonal."""
    guard: Float[Array, " k"]
    """The least weight to learn on each axis: 0, unless rounding has swamped part of W."""
    layout: Layout

    @classmethod
    def of(cls, w: Array, b: Array, noise: Array, layout: Layout) -> "Reduced":
        """From ⟨ψ, g⟩, which is zero along null directions, where W is 1."""
        w = symmetric(w) + layout.null
        resolved = _is_resolved(lapack.solve_positive(stop_gradient(w), identity(w)), noise)
        return cls(w, b, noise, jnp.where(resolved, 0, 10 * noise), layout)

    def for_core(self, core: Float[Array, "k k"]) -> Gain:
        # The equations stay in the core's coordinates: turning A would blur its small entries.
        frame, a = self.layout.frame, symmetric(core)
        removed = (identity(a) - a) @ frame
        gain = lapack.solve(a @ frame + removed @ self.w, removed)
        return gain, _is_resolved(gain, self.noise) & is_effect(core)

    def for_keep(self, fraction: Array) -> Gain:
        """Γ = (1 − ρ) W⁻¹, which gives f = ρ f₀ + (1 − ρ) f_∞."""
        gain = (1 - fraction) * lapack.solve_positive(self.w, identity(self.w))
        return gain, _is_resolved(gain, self.noise) & (fraction >= 0) & (fraction <= 1)

    def for_penalty(self, factor: Float[Array, "k m"]) -> Gain:
        """For the core (I + LLᵀ)⁻¹, with W = CCᵀ: Γ = C⁻ᵀ H Hᵀ C⁻¹, where H = saturate(CᵀL).

        This form reaches remaining weights far below the rounding error of a dense core. Where
        `guard` is not zero, the core is that of `guarded(L)`.
        """
        turned, w = self.layout.frame.T @ factor, self.w + jnp.diag(self.guard)
        if len(self.layout.sizes) == 1:
            # Only parts that overlap make this shorter form singular.
            inner = identity(turned) + turned.T @ w @ turned
            gain = turned @ lapack.solve_positive(inner, turned.T)
            return gain, jnp.isfinite(gain).all()
        lower = jnp.linalg.cholesky(w)
        half = saturate(lower.T @ turned)
        half = jax.scipy.linalg.solve_triangular(lower.T, half, lower=False)
        return half @ half.T, jnp.isfinite(half).all()

    def guarded(self, factor: Float[Array, "k m"]) -> Float[Array, "k m"]:
        """L′ with (L′L′ᵀ)⁻¹ = (LLᵀ)⁻¹ + guard. Its first columns depend on L's first alone."""
        scaled = jnp.sqrt(self.guard)[:, None] * (self.layout.frame.T @ factor)
        return factor @ jnp.linalg.qr(jnp.concatenate([scaled, identity(factor)]))[0][len(factor) :]

    def core_for_keep(self, fraction: Array) -> Float[Array, "k k"]:
        """A = ρ (ρW + (1 − ρ) I)⁻¹ W."""
        frame, kept = self.layout.frame, fraction * self.w
        core = lapack.solve(kept + (1 - fraction) * identity(kept), kept)
        return symmetric(frame @ core @ frame.T)

    def effect_between(self, before: Array, after: Array) -> Float[Array, "k k"]:
        """T = I − A′A⁻¹ takes the core for one keep to the next, since they commute."""
        eye, frame = identity(self.w), self.layout.frame
        old, new = (share * self.w + (1 - share) * eye for share in (before, after))
        left = after / jnp.where(before > 0, before, 1) * lapack.solve(new, old)
        return eye - symmetric(frame @ left @ frame.T)


def _is_resolved(gain: Array, noise: Array) -> Array:
    """An error δ in W changes μ by Γ δ μ."""
    return jnp.isfinite(gain).all() & (jnp.max(jnp.abs(gain.diagonal()) * noise) <= tolerance(gain))
