"""The default for a plain call in float64: a float32 factor, refined to float64 accuracy."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jshort._jax import as_type, poison, pytree, safe_rsqrt
from jshort.solvers.direct import Cholesky
from jshort.solvers.gram import Gram
from jshort.solvers.space import Space
from jshort.solvers.system import Inverse, accuracy, factorise


@pytree
class Refined(Cholesky):
    """Half the cost of `Cholesky`. It may fail where that would not, so it is only a first try."""

    @staticmethod
    def pays(rows: int, ridge: float, dtype: np.dtype) -> bool:
        """Each pass shrinks the error by about eps·rows / ridge, for kernel values near 1."""
        on_cpu = jax.default_backend() == "cpu"
        return on_cpu and dtype == np.float64 and rows >= 400 and ridge >= 3e-7 * rows

    def invert(self, space: Space, ridge: Array) -> Inverse:
        return Partial(
            _refine, space.gram, ridge, factorise(*as_type((space.gram, ridge), jnp.float32))
        )


def _refine(gram: Gram, ridge: Array, rough: Inverse, rhs: Array) -> Array:
    """Solve again for the residual, until it is negligible or stops falling fast."""
    squares = jnp.sum(rhs**2, axis=0, keepdims=True)
    unit, goal = rhs * safe_rsqrt(squares, squares != 0), accuracy(rhs) ** 2

    def improve(state: tuple) -> tuple:
        solution, residual, error, _ = state
        solution += rough(residual.astype(jnp.float32))
        residual = unit - gram @ solution - ridge * solution
        return solution, residual, jnp.sum(residual**2, axis=0).max(), error

    solution, _, error, _ = jax.lax.while_loop(
        lambda state: (state[2] > goal / 100) & (state[2] < state[3] / 16),
        improve,
        (0 * unit, unit, 1.0, jnp.inf),
    )
    return poison(jnp.asarray(error) <= goal, solution * jnp.sqrt(squares))
