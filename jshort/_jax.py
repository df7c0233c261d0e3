"""The few JAX conventions that every layer shares."""

import contextlib
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jshort._workarounds import programs
from jshort._workarounds.compiler import FASTER_COMPILATION
from jshort._workarounds.meshes import on_the_mesh

P = ParamSpec("P")
T = TypeVar("T")


def precise(fn: Callable[P, T]) -> Callable[P, T]:
    """Trace `fn` with full-precision products, which GPUs and TPUs do not default to.

    Derivative rules need this too: they are traced after their function has returned.
    """

    @functools.wraps(fn)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return fn(*args, **kwargs)

    return wrapped


def wide_enough(*dtypes: Any) -> AbstractContextManager:
    """A scope with 64-bit numbers on if any of `dtypes` needs them."""
    return jax.enable_x64(jax.enable_x64.value or any(dtype == jnp.float64 for dtype in dtypes))


def compiled(*static_names: str, **options: Any) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`jax.jit` with full-precision products. What was made in float64 stays in float64."""

    def decorate(fn: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(fn)
        def placed(*args: P.args, **kwargs: P.kwargs) -> T:
            args, kwargs = on_the_mesh((args, kwargs))
            return fn(*args, **kwargs)

        @functools.wraps(fn)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            leaves, structure = jax.tree.flatten((args, kwargs))
            # A structure's hash tells apart the users' dataclasses that its equality does not.
            key = call, hash(structure)
            if (jitted := programs.held.get(key)) is None:
                traced = programs.making_room(precise(placed))
                jitted = jax.jit(traced, static_argnames=static_names, **options)
                programs.held[key] = jitted
            if jax.enable_x64.value or is_traced(leaves):
                return jitted(*args, **kwargs)
            with wide_enough(*(leaf.dtype for leaf in leaves if isinstance(leaf, jax.Array))):
                return jitted(*args, **kwargs)

        return call

    return decorate


def program(*static_names: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`compiled`, for the large programs whose compilation a user's first call waits for.

    Only an outermost `jit` may ask for compiler options.
    """

    def decorate(fn: Callable[P, T]) -> Callable[P, T]:
        nested = compiled(*static_names)(fn)
        outermost = compiled(*static_names, compiler_options=FASTER_COMPILATION)(fn)

        @functools.wraps(fn)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return (nested if in_transform(args, kwargs) else outermost)(*args, **kwargs)

        return call

    return decorate


def own_precision(method: Callable[P, T]) -> Callable[P, T]:
    """Run a method in its object's `dtype`, also where that is held in NumPy arrays."""

    @functools.wraps(method)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with wide_enough(args[0].dtype):  # pyright: ignore[reportAttributeAccessIssue]
            return method(*args, **kwargs)

    return wrapped


def is_traced(*trees: Any) -> bool:
    """Whether any leaf belongs to a transform, so that its value cannot be looked at."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def in_transform(*trees: Any) -> bool:
    """`is_traced`, or under a `jit` that stages even the work on constants."""
    return is_traced(*trees, jax.device_put(0))


def device() -> Any:
    """Where new arrays go, which `jax.default_device` may have moved off the default backend."""
    chosen = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def on_cpu() -> bool:
    return device().platform == "cpu"


def namespace(*trees: Any) -> Any:
    """NumPy if it holds every leaf, so that work on the host stays there; otherwise JAX's."""
    return np if all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(trees)) else jnp


def constant(array: Any) -> Any:
    """`stop_gradient`, which leaves a NumPy array as it is."""
    return array if isinstance(array, np.ndarray) else jax.lax.stop_gradient(array)


def detached(tree: T) -> T:
    """With its own copy of each NumPy array, which the user may go on to change."""
    return jax.tree.map(lambda a: a.copy() if isinstance(a, np.ndarray) else a, tree)


def on_host(tree: T) -> T:
    """With a NumPy copy of each leaf but the random keys, which NumPy cannot hold."""
    return jax.tree.map(lambda leaf: leaf if is_key(leaf) else np.array(leaf), tree)


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def own_mesh(mesh: Mesh | None) -> AbstractContextManager:
    """A scope without the mesh that the user has set, since `shard_map` accepts no other."""
    return contextlib.nullcontext() if mesh is None or in_transform() else jax.set_mesh(None)


def eps(array: Any) -> float:
    """The rounding unit of an array's dtype."""
    return float(jnp.finfo(array.dtype).eps)


def as_type(tree: T, dtype: Any) -> T:
    """A pytree with its floating-point leaves cast to `dtype`."""

    def cast(leaf: Any) -> Any:
        floating = jnp.issubdtype(jnp.asarray(leaf).dtype, jnp.floating)
        return jnp.asarray(leaf, dtype) if floating else leaf

    return jax.tree.map(cast, tree)


@compiled()
def narrowed(tree: T) -> T:
    """In float32. With 64-bit numbers off, JAX warns at every use of a float64 array."""
    return as_type(tree, jnp.float32)


def identity(matrix: Array) -> Array:
    """The identity that matches the columns of `matrix`."""
    return jnp.eye(matrix.shape[-1], dtype=matrix.dtype)


def symmetric(matrix: Array) -> Array:
    return (matrix + matrix.mT) / 2


def poison(ok: Array, array: Array) -> Array:
    """NaN in place of a failed result. A product, so that its gradient is NaN too."""
    # JAX 0.10 cannot choose between two constants along an axis that is sharded explicitly.
    return array * jnp.where(ok, jnp.asarray(ok, array.dtype), jnp.nan)


def safe_rsqrt(value: Array, where: Array) -> Array:
    """1/√value where asked and 0 elsewhere, with finite derivatives."""
    return jnp.where(where, jax.lax.rsqrt(jnp.where(where, value, 1)), 0)
