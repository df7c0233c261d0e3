"""What every kernel provides, and the sums, products and multiples of kernels."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._blocks import block_rows, length, map_rows
from jshort._jax import compiled, detached
from jshort._pytree import pytree

Rows = Any
"""Inputs as a kernel has encoded them: an array, or a pytree of arrays, with a row for each."""


class Kernel(abc.ABC):
    """A positive definite kernel. `kernel(x1, x2)` is its Gram matrix.

    Kernels add and multiply, with each other and with positive numbers. A kernel whose values
    are p×p matrices has a Gram matrix of (n·p, m·p), in which row i·p + a is output a of row i.
    """

    @property
    def outputs(self) -> int:
        """p, which is 1 for an ordinary kernel."""
        return 1

    @property
    def explicit(self) -> bool:
        """Whether `encode` gives features of shape (n, p, d), whose inner products `gram` takes."""
        return False

    def encode(self, x: Array, dtype: Any) -> Rows:
        """Do the work that depends on one row alone. Fits do it once."""
        return x.reshape(len(x), -1).astype(dtype)

    @abc.abstractmethod
    def gram(self, a: Rows, b: Rows) -> Array:
        """The Gram matrix between encoded rows."""

    def apply(self, a: Rows, b: Rows, coef: Float[Array, "mp k"]) -> Float[Array, "np k"]:
        """`gram(a, b) @ coef`, without holding the whole Gram matrix."""
        scalar, coupling = self.separate(coef.dtype)
        if coupling is not None:
            return kronecker_product(lambda v: scalar.apply(a, b, v), coupling, coef)

        def block(rows: Rows) -> Array:
            return (self.gram(rows, b) @ coef).reshape(length(rows), self.outputs, -1)

        return map_rows(block, a, block_rows(len(coef) * self.outputs)).reshape(-1, coef.shape[1])

    def separate(self, dtype: Any) -> tuple["Kernel", Array | None]:
        """(k, B) if `gram` is k's Gram matrix ⊗ B, for the same encoded rows; else (self, None)."""
        return self, None

    def hyperparameters(self) -> dict[str, Any]:
        """The positive numbers that `learn` may train, by field name."""
        return {}

    def children(self) -> dict[str, "Kernel"]:
        """The kernels that this one is built from, by field name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Kernel)}

    def parameters(self, dtype: Any) -> dict[str, Any]:
        """Unconstrained values to optimise: weights, and log factors on the hyperparameters."""
        factors = {k: jnp.zeros(np.shape(v), dtype) for k, v in self.hyperparameters().items()}
        return factors | {name: child.parameters(dtype) for name, child in self.children().items()}

    def with_parameters(self, parameters: dict[str, Any]) -> "Kernel":
        """The kernel for other values of `parameters`."""
        own = {
            name: jnp.asarray(value, parameters[name].dtype) * jnp.exp(parameters[name])
            for name, value in self.hyperparameters().items()
        }
        children = {k: child.with_parameters(parameters[k]) for k, child in self.children().items()}
        return self.replace(**own, **children)

    def validate(self) -> None:
        """Raise if a parameter is invalid. JAX rebuilds pytrees, so constructors cannot."""
        for name, value in self.hyperparameters().items():
            check.positive(name, value, (0, 1))
        for child in self.children().values():
            child.validate()

    def replace(self, **changes: Any) -> "Kernel":
        """A copy with other values in some fields."""
        return dataclasses.replace(self, **changes)  # pyright: ignore[reportArgumentType]

    def __call__(self, x1: ArrayLike, x2: ArrayLike | None = None) -> Array:
        validated(self)
        a = check.rows("x1", x1)
        b = a if x2 is None else check.rows("x2", x2)
        if a[:1].size != b[:1].size:
            raise ValueError(f"the rows of x1 have shape {a.shape[1:]}, those of x2 {b.shape[1:]}")
        dtype = check.float_type(a, b)
        return _gram(self, *detached((check.inputs(a, dtype), check.inputs(b, dtype))), dtype)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | ArrayLike") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else Scaled(self, other)

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that a NumPy number times a kernel comes here


@compiled("dtype")
def _gram(kernel: Kernel, a: Array, b: Array, dtype: Any) -> Array:
    return kernel.gram(kernel.encode(a, dtype), kernel.encode(b, dtype))


def kronecker_product(left: Callable[[Array], Array], right: Array, v: Array) -> Array:
    """(L ⊗ right) v, where `left` multiplies by L."""
    mixed = right[None] @ v.reshape(-1, len(right), v.shape[1])
    return left(mixed.reshape(len(mixed), -1)).reshape(-1, v.shape[1])


def validated(kernel: Any) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise ValueError(f"kernel must be a kernel, such as kernels.RBF(1.0); got {kernel!r}")
    if jax.tree_util.all_leaves([kernel]):
        raise ValueError(
            f"{type(kernel).__name__} must be a pytree: make it a frozen dataclass, under "
            "jax.tree_util.register_dataclass"
        )
    kernel.validate()
    return kernel


class Wrapper(Kernel):
    """A kernel that changes the inputs or the size of another, and keeps its structure."""

    base: Kernel

    @property
    def outputs(self) -> int:
        return self.base.outputs

    @property
    def explicit(self) -> bool:
        return self.base.explicit

    def gram(self, a: Rows, b: Rows) -> Array:
        return self.base.gram(a, b)

    def separate(self, dtype: Any) -> tuple[Kernel, Array | None]:
        scalar, coupling = self.base.separate(dtype)
        return self.replace(base=scalar), coupling


@pytree
class Scaled(Wrapper):
    """`scale * base`."""

    base: Kernel
    scale: Any

    def hyperparameters(self) -> dict[str, Any]:
        return {"scale": self.scale}

    def encode(self, x: Array, dtype: Any) -> Rows:
        rows = self.base.encode(x, dtype)
        return jnp.sqrt(jnp.asarray(self.scale, dtype)) * rows if self.explicit else rows

    def gram(self, a: Rows, b: Rows) -> Array:
        gram = self.base.gram(a, b)
        return gram if self.explicit else jnp.asarray(self.scale, gram.dtype) * gram

    def validate(self) -> None:
        check.positive("scale", self.scale)
        self.base.validate()


@pytree
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    @property
    def outputs(self) -> int:
        return max(self.left.outputs, self.right.outputs)

    def encode(self, x: Array, dtype: Any) -> Rows:
        return self.left.encode(x, dtype), self.right.encode(x, dtype)

    def validate(self) -> None:
        super().validate()
        if self.left.outputs != self.right.outputs:
            raise ValueError(
                f"cannot combine kernels with {self.left.outputs} and {self.right.outputs} "
                "outputs; make a scalar kernel k matrix-valued with Separable(k, coupling)"
            )


@pytree
class Sum(_Pair):
    """`left + right`."""

    def gram(self, a: Rows, b: Rows) -> Array:
        return self.left.gram(a[0], b[0]) + self.right.gram(a[1], b[1])


@pytree
class Product(_Pair):
    """`left * right`, entry by entry."""

    def gram(self, a: Rows, b: Rows) -> Array:
        return self.left.gram(a[0], b[0]) * self.right.gram(a[1], b[1])
