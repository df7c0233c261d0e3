"""Frozen dataclasses that are pytrees."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that is part of the pytree's structure, not a leaf."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree.

    Not with `register_dataclass`: JAX finds two such classes equal if their fields are alike, and
    `jit` then runs one's program for the other whenever their hashes collide.
    """
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # pyright: ignore
    fixed = [field.name for field in fields if field.metadata.get("static")]
    leaves = [field.name for field in fields if field.name not in fixed]

    def flatten(node: T) -> tuple[list, tuple]:
        return [getattr(node, name) for name in leaves], tuple(getattr(node, n) for n in fixed)

    def with_keys(node: T) -> tuple[list, tuple]:
        children, statics = flatten(node)
        return list(zip(map(jax.tree_util.GetAttrKey, leaves), children, strict=True)), statics

    def unflatten(statics: tuple, children: Any) -> T:
        return cls(**dict(zip(fixed + leaves, (*statics, *children), strict=True)))

    methods = {"__repr__": _repr, "__getstate__": _get_state, "__setstate__": _set_state}
    for name, method in methods.items():
        setattr(cls, name, method)
    jax.tree_util.register_pytree_with_keys(cls, with_keys, unflatten, flatten)
    return cls


def _repr(node: Any) -> str:
    """Arrays of more than a few numbers appear as their type and shape."""

    def brief(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(brief, value))}]"
        large = isinstance(value, np.ndarray | jax.Array) and value.size > 8
        return f"{value.dtype}{list(value.shape)}" if large else repr(value)

    shown = (f"{f.name}={brief(getattr(node, f.name))}" for f in dataclasses.fields(node) if f.repr)
    return f"{type(node).__name__}({', '.join(shown)})"


def _get_state(node: Any) -> tuple[dict, dict]:
    """Unpickling would cut JAX's float64 arrays to 32 bits, so they travel as NumPy's."""
    fields = vars(node)
    wide = {k for k, v in fields.items() if isinstance(v, jax.Array) and v.dtype == jnp.float64}
    others = {k: v for k, v in fields.items() if k not in wide}
    return others, {k: np.array(fields[k]) for k in wide}


def _set_state(node: Any, state: tuple[dict, dict]) -> None:
    with jax.enable_x64(True):
        vars(node).update(state[0], **jax.device_put(state[1]))
