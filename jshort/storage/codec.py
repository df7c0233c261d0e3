"""Objects as JSON and arrays. Reading builds only the classes in `records`."""

import dataclasses
import datetime
import functools
import inspect
import types
import typing
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshort._jax import is_key
from jshort.kernels.base import Kernel
from jshort.kernels.function import UserFunction, functions_in
from jshort.storage import probe, records


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON value for an object. The arrays that it refers to are added to `arrays`."""
    match value:
        case np.generic():
            return {"scalar": encode(np.asarray(value), arrays)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item, arrays) for item in value]
        case tuple() | range():
            return {"tuple": encode(list(value), arrays)}
        case dict():
            return {"dict": encode(list(map(list, value.items())), arrays)}
        case datetime.datetime():
            return {"datetime": value.isoformat()}
        case datetime.date():
            return {"date": value.isoformat()}
        case UserFunction():
            return {"encoder": encode([value.weights, value.state], arrays)}
        case _ if is_key(value):
            data, impl = jax.random.key_data(value), jax.random.key_impl(value)
            return {"key": encode(data, arrays), "impl": str(impl)}
        case _ if hasattr(value, "__array__"):
            return _array(np.asarray(value, order="C"), arrays)
    name, held = records.name_of(type(value)), _attributes(value)
    fields = {stored: held[own] for stored, own in records.fields_of(name).items() if own in held}
    record = {"class": name, "fields": {key: encode(item, arrays) for key, item in fields.items()}}
    if "row_shape" in held and functions_in(value.kernel):
        record["probe"] = encode(probe.taken(value.kernel, value.row_shape), arrays)
    return record


def _array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> dict:
    if array.dtype.kind in "OU":
        items = array.tolist()
        return {"items": encode(items, arrays), "dtype": _text_type(items, array.dtype).str}
    if array.dtype.kind not in "biu" and not jnp.issubdtype(array.dtype, np.floating):
        raise ValueError(f"cannot save an array of {array.dtype}; use numbers or text")
    name = str(len(arrays))
    arrays[name] = array if array.dtype.isnative else array.astype(array.dtype.name)
    return {"array": name}


def _text_type(items: Any, dtype: Any) -> np.dtype:
    """Every string takes the full width, so a small file could ask for any amount of memory."""
    dtype, flat = np.dtype(dtype), np.array(items, object).ravel()
    if dtype.kind not in "OU":
        raise ValueError(f"a list of labels cannot be of the type {dtype}")
    if flat.size * dtype.itemsize > max(2**26, 1000 * sum(len(str(item)) for item in flat)):
        raise ValueError(f"{flat.size:,} labels of the type {dtype} would be nearly all padding")
    return dtype


def _attributes(value: Any) -> dict[str, Any]:
    """An estimator must be fitted, and loses the settings that are code."""
    held = dict(vars(value))
    if hasattr(value, "fit") and not held.keys() & {"model_", "filters_"}:
        raise ValueError(f"this {type(value).__name__} is not fitted, so there is nothing to save")
    if callable(held.get("progress")):
        held["progress"] = False
    if not isinstance(held.get("cv"), int | np.integer | str | list | tuple | None):
        held["cv"] = repr(held["cv"])
    return held


def decode(value: Any, arrays: dict[str, np.ndarray], like: Any, unused: list | None = None) -> Any:
    """The reverse. Arrays come back as NumPy arrays, which keep 64 bits whatever JAX's options.

    Inside a kernel, `unused` are the feature maps of `like` that are still to be matched.
    """
    inner = functools.partial(decode, arrays=arrays, like=like, unused=unused)
    match value:
        case list():
            return list(map(inner, value))
        case {"scalar": array}:
            return inner(array)[()]
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return dict(inner(pairs))
        case {"datetime": text}:
            return datetime.datetime.fromisoformat(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"array": name}:
            return arrays[name]
        case {"items": items, "dtype": dtype}:
            return np.array(items := inner(items), _text_type(items, dtype))
        case {"key": data, "impl": impl}:
            return jax.random.wrap_key_data(inner(data), impl=impl)
        case {"encoder": saved}:
            return _refilled(like, unused, *inner(saved))
        case {"class": name} if unused is None and issubclass(records.class_of(name), Kernel):
            # An estimator holds its kernel twice, so each whole kernel is matched afresh.
            kernel = inner(value, unused=(left := _functions(like)))
            if 0 < len(left) < len(_functions(like)):
                raise ValueError("like= has more feature maps than the saved kernel")
            return kernel
        case {"class": name, "fields": fields}:
            cls, own = records.class_of(name), records.fields_of(name)
            built = _built(cls, {own[stored]: inner(item) for stored, item in fields.items()})
            if rows_and_features := inner(value.get("probe")):
                probe.verify(built.kernel, *rows_and_features)
            return built
        case dict():
            raise ValueError(f"this jshort does not know {list(value)}. Upgrade jshort")
    return value


def _built(cls: type, values: dict[str, Any]) -> Any:
    """What an estimator learned is not among the arguments of its constructor."""
    for name, hint in _hints(cls).items():
        if name in values and not _is_a(values[name], hint):
            raise TypeError(f"its {cls.__name__} has a {type(values[name]).__name__} as {name}")
    built = cls(**{key: value for key, value in values.items() if key.strip("_") == key})
    if isinstance(built, Kernel) and not all(
        _is_a(v, Array) for v in built.hyperparameters().values()
    ):
        raise TypeError(f"its {cls.__name__} has a parameter that is not a number")
    vars(built).update({key: value for key, value in values.items() if key.strip("_") != key})
    return built


def _hints(cls: type) -> dict[str, Any]:
    return {k: v for base in cls.__mro__[::-1] for k, v in inspect.get_annotations(base).items()}


def _is_a(value: Any, hint: Any) -> bool:
    """For our own classes, tuples and numbers. Other hints admit anything."""
    kind = typing.get_origin(hint) or hint
    if hint in (Array, np.ndarray) or hasattr(hint, "dim_str"):
        return (
            is_key(value)
            or np.asarray(value).dtype.kind in "biufV"
            or isinstance(value, np.ndarray)
        )
    if kind in (types.UnionType, typing.Union):
        return any(_is_a(value, each) for each in typing.get_args(hint))
    if kind in (tuple, type(None)) or (
        isinstance(kind, type) and kind.__module__.startswith("jshort")
    ):
        return isinstance(value, kind)
    return True


def _refilled(like: Any, unused: list | None, weights: list, state: list) -> UserFunction:
    if not _functions(like):
        raise ValueError(
            "this model has a feature map, whose code is not in the file. Pass like=, a kernel "
            "built with the same function or module"
        )
    if not unused:
        raise ValueError("like= has fewer feature maps than the saved kernel")
    own = unused.pop(0)
    saved, given = (list(map(np.shape, a)) for a in (weights + state, own.weights + own.state))
    if saved != given:
        raise ValueError(
            f"the saved feature map has arrays of shapes {saved}, but like= has {given}"
        )
    if len(weights) != len(own.weights):
        raise ValueError("like= and the saved feature map differ in which arrays are weights")
    return dataclasses.replace(own, weights=weights, state=state)


def _functions(like: Any) -> list[UserFunction]:
    like = getattr(like, "kernel", like)
    found, bare = functions_in(like), callable(like) and not isinstance(like, Kernel)
    return [UserFunction.of(like)] if bare and not found else found
