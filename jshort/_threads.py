"""Keep BLAS's threads from competing with XLA's."""

import functools
from contextlib import AbstractContextManager
from typing import Any

SMALL = 1200
"""The side of a matrix up to which a second thread gains less than it then costs."""


def blas_for(size: float) -> AbstractContextManager:
    """One BLAS thread for small matrices: woken threads spin on, and take cores from XLA."""
    return _controller().limit(limits=1 if size <= SMALL else None, user_api="blas")


@functools.cache
def _controller() -> Any:
    # JAX calls SciPy's LAPACK, and a controller sees only the libraries that are loaded.
    import scipy.linalg  # noqa: F401
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
