"""A Gram matrix in float64, gathered in NumPy's memory for a plain call on a CPU."""

import itertools
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from jshort._jax import compiled
from jshort._workarounds.memory import aligned_empty
from jshort.kernels.base import Kernel, Rows

TILE = 500
"""The largest side of a tile, which stays in cache while it is copied."""


def tabulate(kernel: Kernel, x: Array) -> tuple[Rows, Float[np.ndarray, "n n"]]:
    """The encoded rows and their Gram matrix, of which only one triangle is computed."""
    rows, n = jax.device_get(_encode(kernel, x)), len(x)
    side = -(-n // -(-n // TILE))
    # The last span overlaps the one before, so that every tile has the same shape.
    spans = [slice(start := min(i, n - side), start + side) for i in range(0, n, side)]
    blocks = [jax.tree.map(lambda a: a[span], rows) for span in spans]  # noqa: B023
    pairs = itertools.combinations_with_replacement(zip(spans, blocks, strict=True), 2)
    tiles = ((i, j, _tile(kernel, a, b)) for (i, a), (j, b) in pairs)
    matrix = aligned_empty((n, n), np.float64)
    # Looking one ahead has XLA compute the next tile while this one is copied.
    for (i, j, tile), _ in itertools.pairwise(itertools.chain[Any](tiles, [None])):
        matrix[i, j] = tile = np.asarray(tile)
        matrix[j, i] = tile.T
    return rows, matrix


@compiled()
def _encode(kernel: Kernel, x: Array) -> Rows:
    return kernel.encode(x, np.float64)


@compiled()
def _tile(kernel: Kernel, a: Rows, b: Rows) -> Array:
    return kernel.gram(a, b)
