"""Objects as JSON and arrays. Reading builds only the classes listed here, and runs no other."""

import dataclasses
import datetime
import importlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jshort._jax import is_key
from jshort.kernels.base import Kernel
from jshort.kernels.encoder import Encoder

CLASSES = {
    name: module
    for module, names in {
        "kernels.base": "Scaled Sum Product",
        "kernels.standard": "Linear Cosine RBF Matern Laplacian Polynomial",
        "kernels.separable": "Separable",
        "kernels.features": "FeatureMap",
        "kernels.fourier": "RandomFourier",
        "kernels.expansion": "Expansion",
        "solvers": "Cholesky CG Nystrom",
        "solvers.moments": "Moments",
        "solvers.primal": "Features",
        "solvers.nystrom": "Landmarks",
        "subspaces.base": "Union",
        "subspaces.nuisance": "Covariates Groups Levels Scale",
        "subspaces.geometric": "Directions Principal Pairs",
        "ridge.model": "Model",
        "ridge.shorted": "Shorted",
        "streaming.statistics": "Statistics",
        "tables.model": "TableModel Numbers Categories",
        "sklearn": "NuisanceEraser ShortedKernelRidge ShortedKernelRidgeClassifier "
        "ShortedKernelRidgeCV ShortedKernelRidgeClassifierCV "
        "AdaptedKernelRidge AdaptedKernelRidgeClassifier",
    }.items()
    for name in names.split()
}
"""Each class's module. A file holds only the name, so a class may move; it is imported when met."""


class Encoding:
    """Turns objects into JSON values, and collects the arrays that they refer to."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return {"scalar": self.encode(np.asarray(value))}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple() | range():
                return {"tuple": self.encode(list(value))}
            case dict():
                return {"dict": [self.encode([key, item]) for key, item in value.items()]}
            case datetime.datetime():
                return {"datetime": value.isoformat()}
            case datetime.date():
                return {"date": value.isoformat()}
            case Encoder():
                return {"encoder": self.encode([value.weights, value.state])}
            case _ if hasattr(value, "__array__"):
                return self._array(value)
        name = type(value).__name__
        if name not in CLASSES or type(value) is not _class(name):
            raise ValueError(
                f"cannot save a {name}. Models, statistics, fitted estimators and jshort's own "
                "kernels can be saved; wrap your own code in a kernels.FeatureMap"
            )
        return {"class": name, "fields": {k: self.encode(v) for k, v in _fields(value).items()}}

    def _array(self, array: Any) -> dict:
        if is_key(array):
            return {
                "key": self._array(jax.random.key_data(array)),
                "impl": str(jax.random.key_impl(array)),
            }
        array = np.asarray(array, order="C")
        if array.dtype.kind in "OU":
            return {"items": self.encode(array.tolist()), "dtype": array.dtype.str}
        if array.dtype.kind not in "biu" and not jnp.issubdtype(array.dtype, np.floating):
            raise ValueError(f"cannot save an array of {array.dtype}; use numbers or text")
        name = str(len(self.arrays))
        self.arrays[name] = array if array.dtype.isnative else array.astype(array.dtype.name)
        return {"array": name}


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
                return self._object(_class(name), fields)
            case dict():
                raise ValueError(f"this jshort does not know {list(value)}. Upgrade jshort")
        return value

    def _object(self, cls: Any, fields: dict[str, Any]) -> Any:
        # An estimator holds its kernel twice, so each whole kernel is matched with `like` afresh.
        outermost = issubclass(cls, Kernel) and self.unused is None
        if outermost:
            self.unused = list(self.templates)
        built = _built(cls, {key: self.decode(item) for key, item in fields.items()})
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


def _class(name: str) -> type:
    if name not in CLASSES:
        raise ValueError(
            f"the file holds a {name}, which this jshort does not know. Upgrade jshort"
        )
    return getattr(importlib.import_module(f"jshort.{CLASSES[name]}"), name)


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(value, ["model_", "filters_"], all_or_any=any)
    fields = {k: v for k, v in vars(value).items() if k not in ("_metadata_request", "result_")}
    if callable(fields.get("progress")):
        fields["progress"] = False
    if not isinstance(fields.get("cv"), int | np.integer | str | list | tuple | None):
        fields["cv"] = repr(fields["cv"])  # a splitter is code, and predictions do not need it
    return fields


def _built(cls: Any, fields: dict[str, Any]) -> Any:
    if hasattr(cls, "__dataclass_fields__"):
        return cls(**fields)
    estimator = cls()
    vars(estimator).update(fields)
    return estimator


def _encoders(like: Any) -> list[Encoder]:
    like = getattr(like, "kernel", like)
    leaves = jax.tree.leaves(like, is_leaf=lambda node: isinstance(node, Encoder))
    found = [leaf for leaf in leaves if isinstance(leaf, Encoder)]
    return (
        [Encoder.of(like)]
        if not found and callable(like) and not isinstance(like, Kernel)
        else found
    )
