"""The exact solver that factorises."""

from jax import Array

from jshort._jax import pytree
from jshort.kernels.base import Kernel
from jshort.solvers.dual import Dual
from jshort.solvers.primal import Features, Primal
from jshort.solvers.space import Sample, Solver, Space, feature_count
from jshort.solvers.system import Inverse, factorise


@pytree
class Cholesky(Solver):
    """Factorise the Gram matrix, or the scatter of explicit features if that is smaller."""

    def space(self, kernel: Kernel, sample: Sample, intercept: bool) -> Space:
        n, p, _ = sample.targets.shape
        if kernel.explicit and feature_count(kernel, sample.x, sample.targets.dtype) <= n * p:
            return Primal.over(Features(kernel, sample.x.shape[1:]), sample, intercept)
        return Dual.of(kernel, sample, intercept)

    def invert(self, space: Space, ridge: Array) -> Inverse:
        return factorise(space.gram, ridge)
