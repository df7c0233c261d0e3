"""Let `vmap` run along an axis that is sharded explicitly. It can go when all of JAX's rules do."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.custom_batching import custom_vmap
from jax.sharding import PartitionSpec


def on_each_device(fn: Callable[..., Any], size: int, is_batched: list[bool], arrays: Any) -> Any:
    """No loop can run along an axis that is sharded explicitly, so each device takes its share."""
    sharding = jax.typeof(arrays[is_batched.index(True)]).sharding
    if not any(sharding.spec[:1]):
        return fn(size, is_batched, *arrays)
    spread = PartitionSpec(sharding.spec[0])
    local = sharding.update(spec=spread).shard_shape((size,))[0]
    return jax.shard_map(
        functools.partial(fn, local, is_batched),
        mesh=sharding.mesh,
        in_specs=tuple(spread if b else PartitionSpec() for b in is_batched),
        out_specs=spread,
        check_vma=False,
    )(*arrays)


def on_the_mesh(tree: Any) -> Any:
    """Under an explicit mesh, `vmap` cannot join a sharded batch to an array that has no mesh."""
    if not jax.sharding.get_abstract_mesh().explicit_axes:
        return tree

    def placed(leaf: Any) -> Any:
        bare = isinstance(leaf, Array) and jax.typeof(leaf).sharding.mesh.empty
        return jax.sharding.reshard(leaf, PartitionSpec()) if bare else leaf

    return jax.tree.map(placed, tree)


@custom_vmap
def anywhere(flag: Array) -> Array:
    """One flag for a whole batch, since a loop's index cannot be sharded explicitly."""
    return flag


anywhere.def_vmap(lambda size, is_batched, flags: (anywhere(flags.any()), False))
