"""Refuse, while tracing and so before allocating, a dense matrix that is too large."""

from pathlib import Path
from typing import Any

import numpy as np

from jshort._jax import device

MAX_DENSE = 25_000
"""The largest side of a matrix to factorise: 5 GB in float64, and a minute or so on two cores."""
MAX_POOLED = 5000
"""The most validation rows to pool in a dual space, where they need an eigendecomposition."""
COPIES = 3
"""The matrix, its factor, and one more while that is made."""
CONTAINER = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
"""Where Linux shows a container its memory limit, which psutil does not read."""

ROWS = (
    "an exact solve for {size:,} rows{why}. Use solver=solvers.Nystrom(landmarks), an "
    "approximation for any number of rows, or solvers.CG(), which is exact and stores no matrix"
)
FEATURES = "a solve for {size:,} features or landmarks{why}. Use fewer"
PAIRS = "a subspace of pairs with {size:,} points{why}. Use fewer pairs"
POOLED = "pooling {size:,} validation rows{why}. Add them to the training rows, or pass pool=False"
LEAVE_ONE_OUT = "leave-one-out with {size:,}² numbers in its features{why}. Use folds"


def check_dense(size: int, dtype: Any, message: str = ROWS, most: int = MAX_DENSE) -> None:
    if size > most:
        raise ValueError(message.format(size=size, why=f" is past the limit of {most:,}"))
    if not fits(size, dtype):
        why = f" needs {_bytes(size, dtype) / 1e9:.0f} GB, and there are {_memory() / 1e9:.0f}"
        raise ValueError(message.format(size=size, why=why))


def fits(size: int, dtype: Any) -> bool:
    return size <= 4000 or _bytes(size, dtype) <= _memory()


def _bytes(size: int, dtype: Any) -> int:
    return COPIES * size**2 * np.dtype(dtype).itemsize


def _memory() -> int:
    if stats := device().memory_stats():
        return stats["bytes_limit"]
    import psutil

    limits = [path.read_text().strip() for path in CONTAINER if path.exists()]
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdecimal())])
