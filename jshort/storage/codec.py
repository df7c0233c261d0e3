"""Objects as JSON and arrays. Reading builds only the classes in `records`."""

import dataclasses
import datetime
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jshort._jax import is_key
from jshort.kernels.base import Kernel
from jshort.kernels.function import UserFunction, functions_in
from jshort.storage import records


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
    return {"class": name, "fields": {key: encode(item, arrays) for key, item in fields.items()}}


def _array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> dict:
    if array.dtype.kind in "OU":
        return {"items": encode(array.tolist(), arrays), "dtype": array.dtype.str}
    if array.dtype.kind not in "biu" and not jnp.issubdtype(array.dtype, np.floating):
        raise ValueError(f"cannot save an array of {array.dtype}; use numbers or text")
    name = str(len(arrays))
    arrays[name] = array if array.dtype.isnative else array.astype(array.dtype.name)
    return {"array": name}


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
            return np.array(inner(items), dtype)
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
            return _built(cls, {own[stored]: inner(item) for stored, item in fields.items()})
        case dict():
            raise ValueError(f"this jshort does not know {list(value)}. Upgrade jshort")
    return value


def _built(cls: type, values: dict[str, Any]) -> Any:
    """What an estimator learned is not among the arguments of its constructor."""
    built = cls(**{key: value for key, value in values.items() if key.strip("_") == key})
    vars(built).update({key: value for key, value in values.items() if key.strip("_") != key})
    return built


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
