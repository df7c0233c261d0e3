"""Remove the leak that returns on new rows because each training prediction holds its own label.

With Z the orthonormal nuisance and Ẑ its held-out plain fits, taking the plain fit of Zν from the
shorted model changes its held-out covariance c by −(ZᵀẐ)ν. So we solve (ZᵀẐ) ν = c. That system is
nearly singular along nuisances that the features cannot predict, so its inverse is damped.

With more groups than explicit features, shorting leaves nothing, since sampling error alone makes
every feature covary with them. The step then starts from the plain fit instead.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jshort._jax import program, symmetric
from jshort.diagnostics.leakage import NuisanceBasis
from jshort.operators.spectral import Spectrum
from jshort.ridge.model import Model
from jshort.ridge.plain import mixture, model_for
from jshort.ridge.problem import Problem
from jshort.solvers.data import Data
from jshort.spaces.space import root_weights
from jshort.subspaces.base import Subspace

DAMPING, PLAIN_DAMPING = 0.01, 0.001


class Step(NamedTuple):
    nu: Float[Array, "k t"]
    from_plain: Bool[Array, ""]


def unit_nuisance(data: Data, nuisance: Subspace) -> Float[Array, "n k"]:
    """Uncorrelated columns of unit variance that span the nuisance."""
    weights = data.row_weights()
    basis = NuisanceBasis.of(nuisance, len(data), data.dtype, weights).nuisance
    return basis / root_weights(jnp.where(weights > 0, weights, 1) / weights.sum())[:, None]


def corrected(
    predictions: Float[Array, "folds h 2 t+k"], z: Float[Array, "folds h k"], weights: Array
) -> tuple[Float[Array, "folds h 2 t"], Step]:
    """The plain and the cross-fitted predictions, and the step for the model fitted on all rows.

    A fold's own ν comes from the other folds, so that its loss stays a held-out one.
    """
    t = predictions.shape[-1] - z.shape[-1]
    plain, fitted_z, shorted = (
        predictions[..., 0, :t],
        predictions[..., 0, t:],
        predictions[..., 1, :t],
    )
    shares = weights / weights.sum()
    z = shares[..., None] * (z - jnp.einsum("fh,fhk->k", shares, z)[None, None])
    spectrum = Spectrum.of(symmetric(jnp.einsum("fhk,fhj->kj", z, fitted_z)))
    w = jnp.maximum(spectrum.values, 0)
    from_plain = jnp.less(*(jnp.einsum("fh,fht->", shares, a**2) for a in (shorted, 1e-3 * plain)))
    inverse = spectrum.compose(w / (w**2 + jnp.where(from_plain, PLAIN_DAMPING, DAMPING)))
    shorted = jnp.where(from_plain, plain, shorted)
    centred = shorted - jnp.einsum("fh,fht->t", shares, shorted)[None, None]
    leaks = jnp.einsum("fhk,fht->fkt", z, centred)
    others = (leaks.sum(axis=0, keepdims=True) - leaks) / (1 - shares.sum(axis=1))[:, None, None]
    moved = shorted - fitted_z @ inverse[None] @ others
    return jnp.stack([plain, moved], axis=2), Step(inverse @ leaks.sum(axis=0), from_plain)


@program("shape")
def model(problem: Problem, keep: Array, step: Step, shape: tuple[int, ...]) -> Model:
    """From a problem whose last k outputs are the nuisance."""
    k, t = step.nu.shape
    kept = model_for(problem, problem.reduced.for_keep(jnp.where(step.from_plain, 1, keep)))
    correction = kept.correction[:, :t]
    mix = jnp.insert(mixture(correction), jnp.full(k, t), -(1 - keep) * step.nu, axis=0)
    return Model(problem.functions.mix(mix), correction, kept.ok, shape)
