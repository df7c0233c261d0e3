"""A callable that is not a pytree, such as a plain function, as a key for `jit`'s cache.

A compiled program holds the numbers that the callable read when it was traced. Keyed by identity
alone, it would go on answering with them after the user has trained or changed them.
"""

import contextlib
import dis
import functools
import inspect
import sysconfig
import zlib
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jshort._jax import is_traced

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Opaque:
    """Equal to another if it is the same callable, and can reach the same floats."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn, self.reads = fn, dict(_floats(fn, "", {}))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opaque) and self._key == other._key and self.reads == other.reads

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return repr(self.fn)

    @property
    def _key(self) -> tuple[int, ...]:
        """A bound method is a new object each time that it is looked up."""
        fn = self.fn
        return (id(fn.__func__), id(fn.__self__)) if inspect.ismethod(fn) else (id(fn),)

    def unchanged(self) -> Callable[..., Any]:
        """The callable, if it still computes what it did."""
        for place, digest in _floats(self.fn, "", {}):
            if self.reads.get(place, digest) != digest:
                raise ValueError(
                    f"{self.fn!r} reads {place[1:]}, which has changed since the kernel was made. "
                    "Make a new FeatureMap and fit again. To keep a copy of the weights, pass a "
                    "module, or jax.tree_util.Partial(function, weights)"
                )
        return self.fn


def _floats(value: Any, place: str, seen: dict[int, Any]) -> Iterator[tuple[str, int]]:
    """A checksum of each float, or array of floats, that can be reached from `value`."""
    if isinstance(value, float | np.generic | np.ndarray | jax.Array):
        dtype = getattr(value, "dtype", float)
        if not is_traced(value) and jnp.issubdtype(dtype, jnp.floating):
            yield place, zlib.crc32(np.asarray(value).tobytes())
    elif id(value) not in seen:
        seen[id(value)] = value  # held, so that no later object takes its address
        for name, part in _parts(value).items():
            yield from _floats(part, f"{place}.{name}", seen)


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if inspect.isfunction(value):
        return _variables(value)
    if inspect.ismethod(value):
        return {"call": value.__func__, "self": value.__self__} | _attributes(value.__self__)
    if isinstance(value, functools.partial):
        return {"call": value.func, **dict(enumerate(value.args)), **value.keywords}
    if not jax.tree_util.all_leaves([value]):
        leaves = jax.tree.leaves_with_path(value, is_leaf=lambda node: node is not value)
        return {jax.tree_util.keystr(path, simple=True): leaf for path, leaf in leaves}
    return _attributes(value) if callable(value) and not inspect.isclass(value) else {}


def _variables(fn: FunctionType) -> dict[Any, Any]:
    """Its defaults, what it closes over and, if it is the user's own, the globals that it names."""
    found: dict[Any, Any] = dict(enumerate(fn.__defaults__ or ())) | (fn.__kwdefaults__ or {})
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    if fn.__code__.co_filename.startswith(LIBRARIES):
        return found
    return {name: fn.__globals__.get(name) for name in _global_names(fn.__code__)} | found


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif inspect.iscode(instruction.argval):
            yield from _global_names(instruction.argval)


def _attributes(value: Any) -> dict[str, Any]:
    return dict(getattr(value, "__dict__", {}))
