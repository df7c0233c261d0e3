"""The few JAX conventions that every layer shares."""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar, dataclass_transform

import jax
import jax.core
import jax.numpy as jnp
from jax import Array

P = ParamSpec("P")
T = TypeVar("T")


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that is part of the pytree's structure, not a leaf."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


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
        jitted = jax.jit(precise(fn), static_argnames=static_names, **options)

        @functools.wraps(fn)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            if jax.enable_x64.value or is_traced(leaves := jax.tree.leaves(args)):
                return jitted(*args, **kwargs)
            with wide_enough(*(leaf.dtype for leaf in leaves if isinstance(leaf, jax.Array))):
                return jitted(*args, **kwargs)

        return call

    return decorate


def program(*static_names: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`compiled`, for the large programs whose compilation a user's first call waits for.

    JAX 0.10 compiles them a third faster with its earlier CPU code generator, which later versions
    no longer have. Only an outermost `jit` may ask for it.
    """
    options = {"xla_cpu_use_fusion_emitters": False} if jax.__version__.startswith("0.10.") else {}

    def decorate(fn: Callable[P, T]) -> Callable[P, T]:
        nested = compiled(*static_names)(fn)
        outermost = compiled(*static_names, compiler_options=options)(fn)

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


def keeping_rule(fn: Callable[P, T]) -> Callable[P, T]:
    """For a derivative rule's call to its own function.

    In JAX 0.10, differentiating a scan inlines that call, and second derivatives silently lose
    the rule. The same pass unwraps one checkpoint, and leaves the inside of the next alone.
    """
    return jax.checkpoint(jax.checkpoint(fn))


def is_traced(*trees: Any) -> bool:
    """Whether any leaf belongs to a transform, so that its value cannot be looked at."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def in_transform(*trees: Any) -> bool:
    """`is_traced`, or under a `jit` that stages even the work on constants."""
    return is_traced(*trees, jax.device_put(0))


def eps(array: Any) -> float:
    """The rounding unit of an array's dtype."""
    return float(jnp.finfo(array.dtype).eps)


def as_type(tree: T, dtype: Any) -> T:
    """A pytree with its floating-point leaves cast to `dtype`."""

    def cast(leaf: Any) -> Any:
        floating = jnp.issubdtype(jnp.asarray(leaf).dtype, jnp.floating)
        return jnp.asarray(leaf, dtype) if floating else leaf

    return jax.tree.map(cast, tree)


def identity(matrix: Array) -> Array:
    """The identity that matches the columns of `matrix`."""
    return jnp.eye(matrix.shape[-1], dtype=matrix.dtype)


def symmetric(matrix: Array) -> Array:
    return (matrix + matrix.mT) / 2


def poison(ok: Array, array: Array) -> Array:
    """NaN in place of a failed result. A product, so that its gradient is NaN too."""
    return array * jnp.where(ok, 1, jnp.nan).astype(array.dtype)


def safe_rsqrt(value: Array, where: Array) -> Array:
    """1/√value where asked and 0 elsewhere, with finite derivatives."""
    return jnp.where(where, jax.lax.rsqrt(jnp.where(where, value, 1)), 0)
