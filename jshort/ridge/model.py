"""A fitted predictor."""

import dataclasses

from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jshort._jax import narrowed, poison
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.kernels.expansion import Expansion


@pytree
class Model:
    """A fitted predictor. It does not need the nuisance to predict.

    Attributes:
        ok: False if the fit failed under a transform. Its predictions are then NaN.
    """

    function: Expansion
    correction: Float[Array, "k t"]
    ok: Bool[Array, ""]
    output_shape: tuple[int, ...] = static()
    narrow: bool = static(default=False)
    """Whether its predictions are rounded to float32, for a caller who has no float64."""

    @property
    def kernel(self) -> Kernel:
        """The kernel that it was fitted with."""
        return self.function.kernel

    @property
    def intercept(self) -> Array:
        """One for each output."""
        return self.function.offset.reshape(self.output_shape)

    @property
    def weights(self) -> Array:
        """The weights on explicit features: (d,), or (d, outputs) under a scalar kernel."""
        if self.function.anchors is not None:
            raise AttributeError("only a kernel with explicit features has weights")
        shape = self.output_shape if self.kernel.outputs == 1 else ()
        return self.function.coef.reshape(-1, *shape)

    def predict(self, x: ArrayLike) -> Array:
        """Predictions, shaped like the training targets. Rows go through in blocks."""
        values = self.function(x, self.output_shape)
        return narrowed(values) if self.narrow else values


def unless(failed: Array, model: Model) -> Model:
    """The model, or NaN if something that it came from has failed."""
    function = model.function.replace(coef=poison(~failed, model.function.coef))
    correction, ok = poison(~failed, model.correction), model.ok & ~failed
    return dataclasses.replace(model, function=function, correction=correction, ok=ok)
