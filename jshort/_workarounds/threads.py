"""Keep BLAS's threads from competing with XLA's. It can go when the two share one thread pool.

The limit holds for the whole process while it lasts, so only drivers may set it.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

SMALL = 1200
"""The side of a matrix up to which a second thread gains less than it then costs."""


_limited = threading.Lock()
"""Only its holder sets the limit. Two callers would each restore what the other had set."""


@contextlib.contextmanager
def blas_for(size: float) -> Iterator[None]:
    """One BLAS thread for small matrices: woken threads spin on, and take cores from XLA."""
    with contextlib.ExitStack() as stack:
        if size <= SMALL and _limited.acquire(blocking=False):
            stack.callback(_limited.release)
            stack.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield


@functools.cache
def _controller() -> Any:
    # JAX calls SciPy's LAPACK, and a controller sees only the libraries that are loaded.
    import scipy.linalg  # noqa: F401
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
