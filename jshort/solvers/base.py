"""What every solver provides."""

import abc
from collections.abc import Callable
from typing import Any

from jax import Array

from jshort.kernels.base import Kernel
from jshort.solvers.data import Data
from jshort.spaces.space import Space
from jshort.spaces.system import Inverse, factorise


class Solver(abc.ABC):
    """Turns a kernel and its rows into a space, and solves in it."""

    @abc.abstractmethod
    def space(self, kernel: Kernel, data: Data, intercept: bool) -> Space: ...

    def invert(self, space: Space, ridge: Array) -> Inverse:
        """(G + λI)⁻¹, from a space and a ridge that are held constant."""
        return factorise(space.gram, ridge)

    def validate(self, x: Any) -> None:  # noqa: B027
        """Raise if a setting is invalid for the training rows `x`."""

    def through(self, encode: Callable[[Array], Array]) -> "Solver":
        """The same solver for inputs that have been through `encode`."""
        return self

    def advice(self) -> str:
        """The likeliest cause of a failed solve, to put before the general ones."""
        return ""
