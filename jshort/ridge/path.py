"""Every step of a shorting path, and an account of what each removed, from one factorisation."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, identity, poison
from jshort._pytree import pytree
from jshort.diagnostics.dimension import VarianceBound, bounds, traces
from jshort.kernels.base import Kernel
from jshort.operators.recursion import Trajectory, squared_norms
from jshort.ridge.basis import orthonormal_basis
from jshort.ridge.model import Model
from jshort.ridge.plain import PlainFit, failure, model_for, reduce, training_rows
from jshort.ridge.reduced import Gain
from jshort.ridge.shorted import Shorted
from jshort.solvers.data import Data


@pytree
class Path:
    """The fits f₀ … f_N along N effects. Arrays have the step first; step 0 is the plain fit.

    Attributes:
        trajectory: The effects, the cores (as `operators`) and their residuals.
        ok: False if a step failed under a transform. Predictions are then NaN.
    """

    problem: PlainFit
    trajectory: Trajectory
    gains: Float[Array, "N+1 k k"]
    ok: Bool[Array, ""]

    def predict(self, x: ArrayLike) -> Array:
        """Each step's predictions, (N + 1, n, ...)."""
        return self._predict(self.problem.functions(x))

    def contributions(self, x: ArrayLike) -> Array:
        """What each step added to each prediction, fₙ₊₁ − fₙ, of shape (N, n, ...)."""
        return self._contributions(self.problem.functions(x))

    def model(self, step: int) -> Model:
        """The model after `step` effects."""
        return self._model(_index(step, len(self.gains)))

    def kernel(self, step: int) -> Kernel:
        """Kₙ, the kernel after `step` effects."""
        core = self.trajectory.operators[_index(step, len(self.gains))]
        return Shorted(self.problem.psi, identity(core) - core)

    def residual_kernel(self, step: int) -> Kernel:
        """K⁽ⁿ⁾ = Kₙ − Kₙ₊₁, what the effect with index `step` removed."""
        removed = self.trajectory.residuals[_index(step, len(self.gains) - 1)]
        return Shorted(self.problem.psi, removed, residual=True)

    @compiled()
    def grams(self) -> Float[Array, "N+1 n n"]:
        """Gₙ on the training rows, with a row for each output under a matrix-valued kernel."""
        cores = self.trajectory.operators
        plain = self.problem.method.kernel(self._data.x)
        return plain[None] - self._on_rows(identity(cores)[None] - cores)

    @compiled()
    def increments(self) -> Float[Array, "N n n"]:
        """ΔG⁽ⁿ⁾ = Gₙ − Gₙ₊₁."""
        return self._on_rows(self.trajectory.residuals)

    @compiled()
    def coefficients(self) -> Array:
        """cₙ, with (Gₙ + λI) cₙ = y − intercept, of shape (N + 1, n, ...)."""
        return self._as_coefficients(self._data.y[None] - self.predict(self._data.x))

    @compiled()
    def terms(self) -> Array:
        """Theorem 4.3's (Gₙ₊₁ + λI)⁻¹ ΔG⁽ⁿ⁾ cₙ = cₙ₊₁ − cₙ, of shape (N, n, ...)."""
        return self._as_coefficients(-self.contributions(self._data.x))

    @compiled()
    def components(self) -> Array:
        """Each predictor's component in the subspace, in the core's coordinates, (N + 1, k, …)."""
        return self._per_target(self._components())

    @compiled("step")
    def norms(self, step: int = 0) -> Array:
        """The norm of the predictor of `step` under each Kₙ (Proposition 4.2), (N + 1, ...).

        It never falls, and is infinite once a direction that the predictor uses is gone.
        """
        whole, inside = self.model(step).function.squared_norms(), self._components()[step]
        outside = jnp.maximum(whole - jnp.sum(inside**2, axis=0), 0)
        squares = outside[None] + squared_norms(self.trajectory.operators, inside, whole)
        return self._per_target(jnp.sqrt(squares))

    @compiled()
    def remaining(self) -> Float[Array, " N+1"]:
        """The largest weight left on a direction of the subspace. At 0 it is exhausted."""
        bases = self.problem.reduced.layout.bases
        return self.trajectory.remaining(jnp.hstack(list(bases)))

    def effective_dimension(self) -> Float[Array, " N+1"]:
        """tr Sₙ, where Sₙ maps the targets to the fitted values. An intercept counts as one.

        This needs the plain Gram matrix's eigenvalues once, then k×k work for each step.
        """
        trace = self._traces()[0]
        return check.require(jnp.isfinite(trace), trace, lambda: failure(self.problem))

    def variance_bound(self, noise_variance: ArrayLike) -> VarianceBound:
        """`jshort.variance_bound` at each step, at the cost of `effective_dimension`."""
        result = bounds(*self._traces(), noise_variance, self._data.row_weights().sum())
        return check.require(jnp.isfinite(result.tight), result, lambda: failure(self.problem))

    @property
    def _data(self) -> Data:
        return training_rows(self.problem)

    @compiled()
    def _traces(self) -> tuple[Array, Array]:
        """Sₙ = S₀ − g Γₙ gᵀ / λ on the training rows, so both traces need gᵀg and gᵀS₀g alone."""
        method, data, ridge = self.problem.method, self._data, self.problem.ridge
        t, p = self.problem.reduced.b.shape[1], method.kernel.outputs
        g = self.problem.functions.columns(slice(t, None)).evaluate(data.x)
        as_targets = Data.of(data.x, g.reshape(len(g), -1), None, data.weights)
        space = method.space(as_targets)
        basis, inverse = orthonormal_basis(space, as_targets.subspace), method.invert(space, ridge)
        fitted = reduce(space, basis, ridge, inverse)[0].columns(slice(-p)).evaluate(data.x)
        inner, through = (
            jnp.einsum("n,npi,npj->ij", data.row_weights(), g, v) for v in (g, fitted)
        )
        trace, squared_trace, _, _ = traces(space.smoothed(), ridge)
        intercepts = p * method.intercept
        lost, crossed = (self.gains @ matrix[None] / ridge for matrix in (inner, through))
        return (
            intercepts + trace - jnp.einsum("sii->s", lost),
            intercepts + squared_trace + jnp.einsum("sii->s", lost @ lost - 2 * crossed),
        )

    @compiled()
    def _model(self, step: int) -> Model:
        return model_for(self.problem, (self.gains[step], self.ok))

    def _corrections(self) -> Float[Array, "N+1 k t"]:
        return self.gains @ self.problem.reduced.b[None]

    @compiled()
    def _predict(self, values: Array) -> Array:
        plain = values[..., : self.problem.reduced.b.shape[1]]
        shifts = self._shifts(values, self._corrections())
        return plain.reshape(1, *shifts.shape[1:]) + shifts

    @compiled()
    def _contributions(self, values: Array) -> Array:
        return self._shifts(values, jnp.diff(self._corrections(), axis=0))

    def _shifts(self, values: Float[Array, "n p t+k"], corrections: Array) -> Array:
        """−g μ for each μ."""
        shifts = -jnp.einsum("npk,skt->snpt", values[..., corrections.shape[2] :], corrections)
        return shifts.reshape(*shifts.shape[:2], *self.problem.output_shape)

    def _components(self) -> Float[Array, "N+1 k t"]:
        """A Ψᵀc, where Ψᵀc = b + (I − W) μ. Unlike the equal b − Wμ, it is exactly 0 at A = 0."""
        reduced, corrections = self.problem.reduced, self._corrections()
        seen = reduced.b[None] + corrections - reduced.w[None] @ corrections
        return self.trajectory.operators @ reduced.layout.frame[None] @ seen

    def _on_rows(self, matrices: Float[Array, "s k k"]) -> Float[Array, "s n n"]:
        psi = self.problem.coordinates(self._data.x).reshape(-1, self.problem.rank)
        return jnp.einsum("ni,sij,mj->snm", psi, matrices, psi)

    def _as_coefficients(self, errors: Array) -> Array:
        """λc = w (y − f) at the optimum."""
        return jnp.einsum("n,sn...->sn...", self._data.row_weights() / self.problem.ridge, errors)

    def _per_target(self, array: Array) -> Array:
        """Drop the last axis if the targets are one function: a vector, or all outputs jointly."""
        apart = self.problem.output_shape and self.problem.method.kernel.outputs == 1
        return array if apart else array[..., 0]


def path_of(problem: PlainFit, trajectory: Trajectory, gains: Gain) -> Path:
    ok = problem.ok & trajectory.ok & gains[1].all()
    return Path(problem, trajectory, poison(ok, gains[0]), ok)


def _index(step: int, count: int) -> int:
    if not -count <= step < count:
        raise ValueError(f"step must be from 0 to {count - 1}, got {step}")
    return step
