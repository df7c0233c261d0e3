"""The one large solve, with nothing removed, and the models that follow from it."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jshort._jax import compiled, poison
from jshort._pytree import pytree, static
from jshort.kernels.expansion import Expansion
from jshort.kernels.standard import Linear
from jshort.ridge.basis import Basis, orthonormal_basis
from jshort.ridge.method import Method
from jshort.ridge.model import Model
from jshort.ridge.reduced import Gain, Reduced
from jshort.solvers.data import Data
from jshort.spaces.space import Space, Vectors
from jshort.spaces.system import Inverse, tolerance


@pytree
class PlainFit:
    """What a `Problem` and its paths both know."""

    method: Method
    data: Data | None
    """None if the fit was made from `Statistics`."""
    ridge: Array
    functions: Expansion
    """f₀, then g."""
    psi: Expansion
    """ψ, in the core's coordinates."""
    reduced: Reduced
    ok: Bool[Array, ""]
    output_shape: tuple[int, ...] = static()

    @property
    def rank(self) -> int:
        """k, the size of the core. It counts redundant columns too, so it is static."""
        return sum(self.reduced.layout.sizes)

    def coordinates(self, x: ArrayLike) -> Array:
        """ψ(x): the features' coordinates in the subspace, (n, k) or (n, outputs, k)."""
        p = self.method.kernel.outputs
        return self.psi(x, (self.rank,) if p == 1 else (p, self.rank))


def plain_fit(method: Method, data: Data, ridge: Array) -> PlainFit:
    space = method.space(data)
    basis, inverse = orthonormal_basis(space, data.subspace), method.invert(space, ridge)
    return PlainFit(method, data, ridge, *reduce(space, basis, ridge, inverse), data.output_shape)


def reduce(
    space: Space, basis: Basis, ridge: Array, inverse: Inverse
) -> tuple[Expansion, Expansion, Reduced, Array]:
    """The `functions`, `psi`, `reduced` and `ok` of a `PlainFit`."""
    span, layout = basis
    fitted, offset, solved = space.fit(span, ridge, inverse)
    t = fitted.coef.shape[1] - sum(layout.sizes)
    b, w = jnp.split(span.values.T @ fitted.coef, [t], axis=1)
    noise = space.noise(Vectors(fitted.coef[:, t:], fitted.points))
    # A direction too faint for this precision cannot be removed, so the fit must not lean on it.
    missed = jnp.abs(jnp.asarray(span.dropped).T @ fitted.coef[:, :t]).max(axis=0)
    resolved = jnp.all(missed <= tolerance(b) * space.target_norms())
    ok = solved & resolved & (ridge > 0) & jnp.isfinite(b).all() & jnp.isfinite(w).all()
    psi = space.expansion(span.vectors).mix(layout.frame.T)
    return space.expansion(fitted, offset), psi, Reduced.of(w, b, noise, layout), ok


def model_for(plain: PlainFit, gain: Gain) -> Model:
    """f₀ − g Γ b."""
    matrix, ok = gain
    ok &= plain.ok
    correction = poison(ok, matrix @ plain.reduced.b)
    function = plain.functions.mix(mixture(correction))
    return Model(function, correction, ok, plain.output_shape, plain.method.narrow)


@compiled("intercept")
def constant_model(data: Data, intercept: bool) -> Model:
    """What every fit tends to as its ridge grows."""
    y, weights = data.y.reshape(len(data), -1), data.row_weights()
    mean = float(intercept) * weights[None] @ y / weights.sum()
    slopes = jnp.zeros((data.x[0].size, y.shape[1]), y.dtype)
    function = Expansion(Linear(), None, slopes, mean, data.x.shape[1:])
    return Model(function, slopes[:0], jnp.array(True), data.output_shape)


def mixture(correction: Float[Array, "k t"]) -> Float[Array, "t+k t"]:
    """The combination of [f₀, g] that is f₀ − g μ."""
    return jnp.concatenate([jnp.eye(correction.shape[1], dtype=correction.dtype), -correction])


def training_rows(plain: PlainFit) -> Data:
    if plain.data is None:
        raise ValueError("this needs the training rows, and Statistics do not keep them")
    return plain.data


def failure(plain: PlainFit) -> Exception:
    return plain.method.failure(plain.ridge)
