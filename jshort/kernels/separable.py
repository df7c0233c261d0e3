"""Kernels whose values are matrices, for outputs that are coupled or shorted differently."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jshort import _checks as check
from jshort._jax import symmetric
from jshort._pytree import pytree
from jshort.kernels.base import Kernel, Rows
from jshort.kernels.features import FeatureMap
from jshort.kernels.standard import Linear
from jshort.operators.spectral import Spectrum, is_positive, not_positive


@pytree
class Separable(Kernel):
    """k(x, x′)·B, for a scalar kernel k and a positive semidefinite (p, p) `coupling` B.

    A fit factorises k's n×n Gram matrix and B, never their Kronecker product.
    """

    base: Kernel
    coupling: Any

    @property
    def outputs(self) -> int:
        return len(self.coupling)

    def validate(self) -> None:
        super().validate()
        if self.base.outputs != 1:
            raise ValueError("the base of a Separable kernel must be a scalar kernel")
        (coupling,) = check.floats(check.square("coupling", self.coupling))
        valid = is_positive(coupling, Spectrum.of(coupling))
        check.require(valid, coupling, lambda: not_positive("coupling"))

    def encode(self, x: Array, dtype: Any) -> Rows:
        return self.base.encode(x, dtype)

    def separate(self, dtype: Any) -> tuple[Kernel, Array]:
        return self.base, symmetric(jnp.asarray(self.coupling, dtype))

    def gram(self, a: Rows, b: Rows) -> Array:
        gram = self.base.gram(a, b)
        return jnp.kron(gram, self.separate(gram.dtype)[1])


def MatrixFeatureMap(fn: Any, outputs: int) -> FeatureMap:
    """V(x)ᵀV(x′), where `fn` maps a batch to V(x)ᵀ, of shape (n, outputs, d)."""
    return FeatureMap(fn, Linear(check.count("outputs", outputs)))
