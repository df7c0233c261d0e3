"""The exact solver that factorises."""

from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.solvers.dual import Dual, stored_size
from jshort.solvers.primal import Features, Primal
from jshort.spaces.limits import MAX_DENSE, check_dense
from jshort.spaces.space import Space


@pytree
class Cholesky(Solver):
    """Factorise the Gram matrix, or the scatter of explicit features if that is smaller.

    Attributes:
        max_rows: A larger Gram matrix is refused at once, as is one that memory cannot hold.
    """

    max_rows: int = static(default=MAX_DENSE)

    def space(self, kernel: Kernel, data: Data, intercept: bool) -> Space:
        if features := Features.if_fewer(kernel, data):
            return Primal.over(features, data, intercept)
        check_dense(stored_size(kernel, data), data.dtype, most=self.max_rows)
        return Dual.of(kernel, data, intercept)
