"""Kernels. Each is a pytree, and `kernel(x1, x2)` is its Gram matrix."""

from jshort.kernels.base import Kernel
from jshort.kernels.features import FeatureMap
from jshort.kernels.fourier import random_fourier
from jshort.kernels.separable import MatrixFeatureMap, Separable
from jshort.kernels.standard import RBF, Cosine, Laplacian, Linear, Matern, Polynomial

__all__ = [
    "RBF",
    "Cosine",
    "FeatureMap",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "MatrixFeatureMap",
    "Polynomial",
    "Separable",
    "random_fourier",
]
