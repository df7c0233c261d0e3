"""Kernels on the output of a function or a network."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jshort import _checks as check
from jshort._blocks import map_rows
from jshort._jax import as_type
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel, Rows, Wrapper
from jshort.kernels.function import UserFunction
from jshort.kernels.standard import Linear


@pytree
class FeatureMap(Wrapper):
    """The kernel `base(fn(x), fn(x′))`.

    Args:
        fn: Maps a batch of inputs, of any shape, to features (n, d). The weights of a Flax NNX
            module, an Equinox module or a `jax.tree_util.Partial` are leaves of the kernel, and
            `kernel.fn.module` gives the object back. Modules are in inference mode.
        base: The kernel on the features.
        frozen: Leave the weights alone when `learn` trains the kernel.
        batch_size: The most rows that `fn` is given at once.
    """

    fn: Any
    base: Kernel = dataclasses.field(default_factory=Linear)
    frozen: bool = static(default=False)
    batch_size: int = static(default=512)

    def __post_init__(self) -> None:
        if callable(self.fn) and not isinstance(self.fn, UserFunction):
            object.__setattr__(self, "fn", UserFunction.of(self.fn))

    def validate(self) -> None:
        if not callable(self.fn):
            raise ValueError(f"a FeatureMap needs a function or a module, got {self.fn!r}")
        check.count("batch_size", self.batch_size)
        super().validate()

    @property
    def trainable(self) -> bool:
        return bool(self.fn.weights) and not self.frozen

    def parameters(self, dtype: Any) -> dict[str, Any]:
        weights = [jnp.asarray(weight, dtype) for weight in self.fn.weights]
        return super().parameters(dtype) | ({"weights": weights} if self.trainable else {})

    def with_parameters(self, parameters: dict[str, Any]) -> Kernel:
        fn = dataclasses.replace(self.fn, weights=parameters.get("weights", self.fn.weights))
        return super().with_parameters(parameters).replace(fn=fn)

    def features(self, x: Array, dtype: Any) -> Array:
        """`fn(x)`, in batches. Integers, such as tokens, reach `fn` as they are."""

        def batch(inputs: Array) -> Array:
            try:
                result = as_type(self.fn, dtype)(inputs)
            except TypeError as error:
                error.add_note(
                    f"The feature map was given a batch of shape {inputs.shape}. It must be "
                    "written in JAX; vmap a function or module that takes one example."
                )
                raise
            if not hasattr(result, "shape"):
                raise ValueError(
                    f"a feature map must return an array, not a {type(result).__name__}"
                )
            if result.shape[:1] != inputs.shape[:1]:
                raise ValueError(
                    "a feature map must return one row for each input, but turned shape "
                    f"{inputs.shape} into {result.shape}; vmap a function of one example"
                )
            return jnp.asarray(result, dtype)

        # On a CPU, XLA differentiates convolutions several times more slowly inside a loop.
        return map_rows(batch, as_type(x, dtype), self.batch_size, unroll=4)

    def encode(self, x: Array, dtype: Any) -> Rows:
        return self.base.encode(self.features(x, dtype), dtype)
