"""Keep BLAS's threads from competing with XLA's."""

import functools
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController

SMALL = 1200
"""The side of a matrix up to which a second thread gains less than it then costs."""


def blas_for(size: int) -> AbstractContextManager:
    """One BLAS thread for small matrices: woken threads spin on, and take cores from XLA."""
    return _controller().limit(limits=1 if size <= SMALL else None, user_api="blas")


_controller = functools.cache(ThreadpoolController)
