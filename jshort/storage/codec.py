"""Objects as JSON and arrays. Reading builds only the classes in `records`."""

import dataclasses
import datetime
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jshort._jax import is_key
from jshort.kernels.base import Kernel
from jshort.kernels.encoder import Encoder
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
        case Encoder():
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


class Decoder:
    """The reverse. Arrays come back as NumPy arrays, which keep 64 bits whatever JAX's options."""

    def __init__(self, arrays: dict[str, np.ndarray], like: Any) -> None:
        self.arrays, self.templates = arrays, _encoders(like)
        self.unused: list[Encoder] | None = None
        """The templates that are left for the kernel being read, or None between kernels."""

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"scalar": array}:
                return self.decode(array)[()]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"datetime": text}:
                return datetime.datetime.fromisoformat(text)
            case {"date": text}:
                return datetime.date.fromisoformat(text)
            case {"array": name}:
                return self.arrays[name]
            case {"items": items, "dtype": dtype}:
                return np.array(self.decode(items), dtype)
            case {"key": data, "impl": impl}:
                return jax.random.wrap_key_data(self.decode(data), impl=impl)
            case {"encoder": arrays}:
                return self._encoder(*self.decode(arrays))
            case {"class": name, "fields": fields}:
                return self._object(name, fields)
            case dict():
                raise ValueError(f"this jshort does not know {list(value)}. Upgrade jshort")
        return value

    def _object(self, name: str, fields: dict[str, Any]) -> Any:
        cls, own = records.class_of(name), records.fields_of(name)
        # An estimator holds its kernel twice, so each whole kernel is matched with `like` afresh.
        outermost = issubclass(cls, Kernel) and self.unused is None
        if outermost:
            self.unused = list(self.templates)
        values = {own[stored]: self.decode(item) for stored, item in fields.items()}
        # What an estimator learned is not among the arguments of its constructor.
        built = cls(**{key: value for key, value in values.items() if key.strip("_") == key})
        vars(built).update({key: value for key, value in values.items() if key.strip("_") != key})
        if outermost:
            if 0 < len(self.unused or []) < len(self.templates):
                raise ValueError("like= has more feature maps than the saved kernel")
            self.unused = None
        return built

    def _encoder(self, weights: list, state: list) -> Encoder:
        if not self.templates:
            raise ValueError(
                "this model has a feature map, whose code is not in the file. Pass like=, a kernel "
                "built with the same function or module"
            )
        if not self.unused:
            raise ValueError("like= has fewer feature maps than the saved kernel")
        template = self.unused.pop(0)
        saved, given = (
            [np.shape(a) for a in arrays]
            for arrays in (weights + state, template.weights + template.state)
        )
        if saved != given:
            raise ValueError(
                f"the saved feature map has arrays of shapes {saved}, but like= has {given}"
            )
        if len(weights) != len(template.weights):
            raise ValueError("like= and the saved feature map differ in which arrays are weights")
        return dataclasses.replace(template, weights=weights, state=state)


def _encoders(like: Any) -> list[Encoder]:
    like = getattr(like, "kernel", like)
    leaves = jax.tree.leaves(like, is_leaf=lambda node: isinstance(node, Encoder))
    found = [leaf for leaf in leaves if isinstance(leaf, Encoder)]
    return (
        [Encoder.of(like)]
        if not found and callable(like) and not isinstance(like, Kernel)
        else found
    )
