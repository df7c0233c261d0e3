"""The effective dimension of kernel ridge regression, and the variance that it bounds."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import compiled, eps, poison
from jshort.operators.spectral import Spectrum, is_positive, not_positive


class VarianceBound(NamedTuple):
    """Bounds on the variance that noise adds to the fitted values, averaged over the rows."""

    tight: Array
    """σ² tr S² / n, which is exact when the noise variance is σ² in every row."""
    simple: Array
    """σ² tr S / n."""


def effective_dimension(gram: ArrayLike, ridge: ArrayLike) -> Array:
    """tr S, where S = G (G + ridge·I)⁻¹. `ridge` may be a vector, which costs no more.

    `ridge` is on the summed loss. A λ on the mean loss, or on a covariance, is `ridge / n`.

    >>> print(jshort.effective_dimension(np.eye(4), 1.0))
    2.0
    """
    return _checked_traces(gram, ridge)[0]


def variance_bound(gram: ArrayLike, ridge: ArrayLike, noise_variance: ArrayLike) -> VarianceBound:
    """Bound the noise in the fitted values at the training rows, for independent errors.

    It says nothing of new inputs, nor of a kernel or effects that were learned from the targets.
    """
    matrix = check.square("gram", gram)
    return bounds(*_checked_traces(matrix, ridge), noise_variance, len(matrix))


def bounds(
    trace: Array, squared_trace: Array, noise_variance: ArrayLike, n: Array | int
) -> VarianceBound:
    unit = check.cast(check.positive("noise_variance", noise_variance, zero=True), trace.dtype) / n
    return VarianceBound(squared_trace * unit, trace * unit)


@compiled()
def traces(gram: Float[Array, "n n"], ridge: Array) -> tuple[Array, Array, Array, Array]:
    """tr S, tr S², whether `gram` is positive, and whether the ridge is above its rounding."""
    values = jnp.linalg.eigvalsh(gram)
    positive = is_positive(gram, Spectrum(values, gram))
    resolved = jnp.all(ridge > eps(gram) * values.max())
    values = jnp.expand_dims(values, range(ridge.ndim))
    shares = poison(positive & resolved, values / (values + ridge[..., None]))
    return shares.sum(axis=-1), jnp.sum(shares**2, axis=-1), positive, resolved


def _checked_traces(gram: ArrayLike, ridge: ArrayLike) -> tuple[Array, Array]:
    (matrix,) = check.floats(check.square("gram", gram))
    ridges = check.cast(check.positive("ridge", ridge, (0, 1)), matrix.dtype)
    trace, squared_trace, positive, resolved = traces(matrix, ridges)
    result = check.require(positive, (trace, squared_trace), lambda: not_positive("gram"))
    message = (
        f"the ridge is below the rounding error of this Gram matrix in {matrix.dtype} precision"
    )
    return check.require(resolved, result, lambda: check.NumericalError(message))
