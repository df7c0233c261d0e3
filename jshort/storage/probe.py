"""A feature map's code is not in a file. Its features at a few made-up rows are, to check it by."""

import contextlib
from typing import Any

import jax
import numpy as np

from jshort._jax import compiled
from jshort.kernels.base import Kernel

ROWS = 3


def taken(kernel: Kernel, row_shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows and their features. A model does not record whether it takes numbers or tokens."""
    numbers = np.random.default_rng(0).normal(size=(ROWS, *row_shape)).astype(np.float32)
    for rows in numbers, (numbers > 0).astype(np.int32):
        with contextlib.suppress(TypeError, ValueError, IndexError):
            return rows, _features(kernel, rows)
    return None


def verify(kernel: Kernel, rows: np.ndarray, saved: np.ndarray) -> None:
    """Other hardware may round differently, so only a difference of 0.1% counts."""
    found, size = _features(kernel, rows), np.abs(saved).max(where=np.isfinite(saved), initial=0)
    if found.shape != saved.shape or not np.allclose(found, saved, 0, 1e-3 * size, equal_nan=True):
        raise ValueError(
            "with the saved weights, like= gives other features than the saved feature map did. "
            "Its code differs, in an activation or in numbers that it reads from outside, say"
        )


def _features(kernel: Kernel, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(_encoded(kernel, rows))])


@compiled()
def _encoded(kernel: Kernel, rows: Any) -> Any:
    return kernel.encode(rows, np.float32)
