"""Leave-one-out in closed form, with the subspace re-estimated without each row.

The usual shortcut holds the subspace fixed, which lets each row shape its own prediction. Here
everything is a quadratic form in D = [y, nuisance columns, 1], and dropping a row is a downdate.
With H the hat matrix, E = (I − H) D and eᵢ = 1 − Hᵢᵢ, dropping row i turns

    DᵀHD into DᵀHD − dᵢdᵢᵀ + EᵢEᵢᵀ / eᵢ,    and its held-out fits are dᵢ − Eᵢ / eᵢ.

For a basis ψ = Kα with centred α, the small problem is W = λ αᵀHα, b = αᵀHy, g = λ (fit to α).
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jshort._blocks import block_rows, map_rows
from jshort._jax import eps
from jshort.kernels.base import Kernel
from jshort.operators.spectral import Spectrum, inverse_root
from jshort.ridge.basis import Layout
from jshort.ridge.method import Method
from jshort.ridge.reduced import Reduced
from jshort.solvers.data import Data
from jshort.solvers.primal import Primal
from jshort.spaces.limits import LEAVE_ONE_OUT, check_dense
from jshort.spaces.space import ColumnMoments, Space, centre, root_weights
from jshort.spaces.system import tolerance
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import combination, nuisances
from jshort.sweeps.held_out import Predictions, for_cores


def check_closed_form(kernel: Kernel, subspace: Subspace) -> None:
    if len(nuisances(subspace)) < len(subspace.parts) or kernel.outputs > 1:
        raise ValueError(
            "cv='loo' has a closed form only for covariates and groups under a scalar kernel; "
            "for this subspace or kernel, give a number of folds"
        )


def leave_one_out(method: Method, data: Data, cores: Array | None, ridges: Array) -> Predictions:
    weights, y = data.row_weights(), data.y.reshape(len(data), -1)
    scale, t = root_weights(weights)[:, None], y.shape[1]
    vectors, values = _eigenvectors(method.space(data), data)
    mean, columns = centre(data.columns(), weights)
    y_mean, targets = centre(y, weights) if method.intercept else (0, scale * y)
    d = jnp.hstack([targets, columns, scale])
    moments = ColumnMoments(weights.sum(), mean, columns.T @ columns)
    turned = vectors.T @ d
    gram_form, gram_rows = (
        turned.T @ (values[:, None] * turned),
        vectors @ (values[:, None] * turned),
    )
    gram_diagonal = vectors**2 @ values
    forms, errors, room = jax.vmap(lambda r: _hat(vectors, values, d, r, method.intercept))(ridges)

    def without(row: tuple) -> tuple[Array, Array]:
        own, gram_row, diagonal, errors, room = row
        z = _nuisance_without(data.subspace, moments, own[t:], t)
        crossed = jnp.outer(own, gram_row - diagonal * own / 2)
        inner = z.T @ (gram_form - crossed - crossed.T) @ z
        spectrum = Spectrum.of(inner).cut(32 * eps(z) * (jnp.trace(inner) + gram_diagonal.mean()))
        alpha = z @ inverse_root(inner, spectrum) @ spectrum.vectors
        null = jnp.diag((spectrum.values == 0).astype(z.dtype))
        layout = Layout(spectrum.vectors, null, null[None], null, (len(null),), (False,))

        def at_ridge(ridge: Array, form: Array, error: Array, room: Array) -> tuple[Array, Array]:
            seen = alpha.T @ (form - jnp.outer(own, own) + jnp.outer(error, error) / room)
            fits = (own - error / room) / jnp.where(own[-1] > 0, own[-1], 1)
            noise = ridge * eps(z) * jnp.sum(alpha * (jnp.abs(form).diagonal()[:, None] * alpha), 0)
            reduced = Reduced.of(ridge * seen @ alpha, seen[:, :t], noise, layout)
            functions = jnp.concatenate([y_mean + fits[:t], ridge * fits @ alpha])
            return for_cores(functions[None, None], reduced, cores)

        return jax.vmap(at_ridge)(ridges, forms, errors, room)

    rows = d, gram_rows, gram_diagonal, errors.swapaxes(0, 1), room.T
    most = block_rows(len(ridges) * d.shape[1] ** 2 * (1 if cores is None else len(cores)))
    predictions, ok = map_rows(jax.vmap(without), rows, most)
    # Eigenvalues are off by about eps times the largest, and a leverage near 1 magnifies that.
    resolved = eps(d) * values.max() <= tolerance(d) * (ridges + values.min())
    return predictions, ok & resolved[None] & (room.T * tolerance(d) > eps(d))


def _eigenvectors(space: Space, data: Data) -> tuple[Float[Array, "n r"], Float[Array, " r"]]:
    """Of the scaled rows' Gram matrix, with the eigenvalues. Those left out are zero."""
    if not isinstance(space, Primal):
        values, vectors = jnp.linalg.eigh(space.gram.dense())
        return vectors, jnp.maximum(values, 0)
    check_dense(math.isqrt(len(data) * space.gram.shape[0]), data.dtype, LEAVE_ONE_OUT)
    rows, weights = space.features(data.x, data.dtype)[:, 0], data.row_weights()
    rows = centre(rows, weights)[1] if space.intercept else rows * root_weights(weights)[:, None]
    vectors, singular, _ = jnp.linalg.svd(rows, full_matrices=False)
    return vectors, singular**2


def _hat(
    vectors: Float[Array, "n r"], values: Array, d: Array, ridge: Array, intercept: bool
) -> tuple[Array, Array, Array]:
    """DᵀHD, E and e. With all n eigenvectors at hand, none of them needs a subtraction."""
    turned, left = vectors.T @ d, ridge / (values + ridge)
    errors, room = vectors @ (left[:, None] * turned), vectors**2 @ left
    form = turned.T @ ((values / (values + ridge))[:, None] * turned)
    if vectors.shape[1] < len(vectors):
        errors, room = errors + d - vectors @ turned, room + 1 - jnp.sum(vectors**2, axis=1)
    if intercept:
        # The intercept is one more column, the last of D, that is fitted without a penalty.
        ones, shares = errors[:, -1], d.T @ errors[:, -1]
        form += jnp.outer(shares, shares) / shares[-1]
        errors, room = errors - jnp.outer(ones, shares) / shares[-1], room - ones**2 / shares[-1]
    return form, errors, room


def _nuisance_without(subspace: Subspace, moments: ColumnMoments, own: Array, t: int) -> Array:
    """The combination of D's columns that is the standardised nuisance on the other rows."""
    row, scale = own[:-1], own[-1]
    weight = moments.weight - scale**2
    shift = -scale * row / weight
    scatter = moments.scatter - moments.weight / weight * jnp.outer(row, row)
    # A column that varied in this row alone is now constant, but for rounding.
    varies = (scatter.diagonal() > 64 * eps(row) * moments.scatter.diagonal()).astype(row.dtype)
    rest = ColumnMoments(weight, moments.mean + shift, jnp.outer(varies, varies) * scatter)
    mix = combination(subspace, rest)
    return jnp.concatenate([jnp.zeros((t, mix.shape[1]), mix.dtype), mix, -(shift @ mix)[None]])
