"""Kernels. Each is a pytree, and `kernel(x1, x2)` is its Gram matrix."""

from jshort.kernels.base import Kernel
from jshort.kernels.features import FeatureMap
from jshort.kernels.separable import MatrixFeatureMap, Separable
from jshort.kernels.standard import RBF, Linear, Matern, Polynomial

__all__ = [
    "RBF",
    "FeatureMap",
    "Kernel",
    "Linear",
    "Matern",
    "MatrixFeatureMap",
    "Polynomial",
    "Separable",
]
