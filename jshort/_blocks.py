"""Work on rows a block at a time, so that memory does not grow with their number."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshort._jax import is_traced, namespace, on_cpu


def length(rows: Any) -> int:
    """The number of rows in an array, or in a pytree of arrays."""
    return len(jax.tree.leaves(rows)[0])


def block_rows(width: int) -> int:
    """How many rows of `width` numbers to take at once: a CPU's cache, or enough to fill a GPU."""
    entries, most = (2**20, 2**12) if on_cpu() else (2**26, 2**15)
    return min(max(2 ** (entries // max(width, 1)).bit_length() // 2, 32), most)


def bucket(n: int, least: int) -> int:
    """`n` rounded up by at most 3%, or to `least`, so that near sizes share a compilation."""
    step = 2 ** max(n.bit_length() - 6, 3)
    return max(-(-n // step) * step, least)


def pad(array: Any, size: int, zeros: bool = False) -> Any:
    """Repeat the last row until there are `size`. Real rows keep any function of them finite.

    Their weights are padded with `zeros` instead.
    """
    if len(array) == size:
        return array
    xp, last = namespace(array), 0 * array[-1:] if zeros else array[-1:]
    return xp.concatenate([array, xp.repeat(last, size - len(array), axis=0)])


def split(rows: Any, most: int, zeros: bool = False) -> Any:
    """Stack rows into equal blocks of at most `most`, padding the last."""
    blocks = -(-length(rows) // most)
    size = -(-length(rows) // blocks)
    padded = jax.tree.map(lambda a: pad(a, blocks * size, zeros), rows)
    return jax.tree.map(lambda a: a.reshape(blocks, size, *a.shape[1:]), padded)


def concatenate(pieces: list[Any], size: int) -> Any:
    """Join pytrees along their rows, and drop the padding past `size`.

    Concrete pieces are joined in NumPy, where new shapes cost no compilation.
    """
    if len(pieces) == 1 and length(pieces[0]) == size:
        return pieces[0]
    xp = jnp if is_traced(pieces) else np
    return jax.tree.map(lambda *arrays: xp.concatenate(arrays)[:size], *pieces)


def map_rows(fn: Callable[[Any], Any], rows: Any, most: int, unroll: int = 1) -> Any:
    """`fn(rows)` in blocks. The backward pass recomputes each block rather than storing it.

    Up to `unroll` blocks run without a loop.
    """
    n = length(rows)
    if n <= most:
        return fn(rows)
    block, looped = jax.checkpoint(fn), n > unroll * most
    _, results = jax.lax.scan(
        lambda _, b: (_, block(b)), None, split(rows, most), unroll=not looped
    )
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:n], results)


def map_rows_on_host(fn: Callable[[Any], Any], rows: np.ndarray, most: int) -> Any:
    """`map_rows` for a compiled `fn`, which meets four shapes however many rows there are."""
    size = min(most, next((size for size in (1, 32, 512) if size >= len(rows)), most))
    results = [fn(pad(rows[i : i + size], size)) for i in range(0, len(rows), size)]
    values = concatenate(results, len(rows))
    return values if is_traced(values) else np.asarray(values)


def spread_rows(n: int, count: int, key: Array | None = None) -> Any:
    """Distinct indices, one at random from each of `count` equal stretches of `n` rows."""
    edges = np.arange(count + 1) * n // count
    if key is None:
        return np.random.default_rng(0).integers(edges[:-1], edges[1:]).astype(np.int32)
    return jax.random.randint(key, (count,), edges[:-1], edges[1:], jnp.int32)


def stand_ins(counted: np.ndarray) -> np.ndarray:
    """Each row's own index if it is counted, and otherwise that of some row that is."""
    rows, others = (
        np.arange(len(counted)),
        np.random.default_rng(0).permutation(counted.nonzero()[0]),
    )
    rows[~counted] = np.resize(others, len(rows) - len(others))
    return rows
