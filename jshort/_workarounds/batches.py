"""Hand LAPACK a batch in pieces. It can go once jaxlib no longer hangs on two large batches.

jaxlib 0.10 spreads a batch of factorisations over XLA's threads, and waits on one of them. When as
many such calls run as there are threads, none is left for the work, and the program hangs. A piece
is too small to be spread.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from jshort._workarounds.meshes import on_each_device

SMALL = 12_000
"""The most rows × columns × columns in a piece. jaxlib spreads from 200,000 operations up."""


def in_pieces(fn: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of a matrix, and perhaps a right-hand side, with any leading axes."""

    @custom_vmap
    def call(*arrays: Array) -> Any:
        *batch, rows, columns = arrays[0].shape
        most = max(SMALL // (rows * columns * max(columns, arrays[-1].shape[-1])), 1)
        if math.prod(batch) <= most:
            return fn(*arrays)

        def looped(*arrays: Array) -> Any:
            flat = [array.reshape(-1, *array.shape[-2:]) for array in arrays]
            results = jax.lax.map(lambda piece: fn(*piece), flat, batch_size=most)
            return jax.tree.map(lambda a: a.reshape(*batch, *a.shape[1:]), results)

        return jax.lax.platform_dependent(*arrays, cpu=looped, default=fn)

    @call.def_vmap
    def batched(size: int, is_batched: list[bool], *arrays: Array) -> tuple[Any, Any]:
        results = on_each_device(whole, size, is_batched, arrays)
        return results, jax.tree.map(lambda _: True, results)

    def whole(size: int, is_batched: list[bool], *arrays: Array) -> Any:
        if is_batched[0]:
            shapes = [
                a.shape if b else (size, *a.shape) for a, b in zip(arrays, is_batched, strict=True)
            ]
            results = call(*map(jnp.broadcast_to, arrays, shapes))
        else:  # one matrix for all, so the batch is only more columns
            rhs = jnp.moveaxis(arrays[1], 0, -1)
            wide = call(arrays[0], rhs.reshape(*rhs.shape[:-2], -1))
            results = jnp.moveaxis(wide.reshape(rhs.shape), -1, 0)
        return results

    return call
