"""Input checks. Shapes are always checked; values only when no transform hides them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshort._jax import is_traced

T = TypeVar("T")


class NumericalError(np.linalg.LinAlgError):
    """The inputs are valid, but this precision cannot give the right answer for them."""


def numbers(name: str, value: Any, ndim: tuple[int, ...] | None = None) -> Any:
    """`value` as a NumPy or JAX array of finite real numbers, copied only if it must be."""
    array = _as_array(name, value)
    if ndim is not None and array.ndim not in ndim:
        allowed = " or ".join(map(str, ndim))
        raise ValueError(f"{name} must have {allowed} dimensions, but has shape {array.shape}")
    if not is_traced(array):
        finite = np.isfinite(np.asarray(array))
        if not finite.all():
            where = tuple(np.argwhere(~finite)[0])
            kind = "NaN" if np.isnan(np.asarray(array)[where]) else "an infinite value"
            raise ValueError(f"{name} contains {kind}{_place(tuple(map(int, where)))}")
    return array


def rows(name: str, value: Any, ndim: tuple[int, ...] | None = None) -> Any:
    """Like `numbers`, for an array with one entry per example."""
    array = numbers(name, value, ndim)
    if array.ndim == 0:
        raise ValueError(f"{name} must have one row per example, but is a single number")
    if array.size == 0:
        raise ValueError(f"{name} has no {'columns' if len(array) else 'rows'}")
    return array


def rows_like(name: str, value: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    """New inputs for a model whose training rows had this shape."""
    return shaped_like(name, rows(name, value), shape, dtype)


def shaped_like(name: str, array: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    """`rows_like`, for values that are known to be finite. (n,) and (n, 1) are alike."""
    if array.shape[1:] != shape:
        if {array.shape[1:], shape} != {(), (1,)}:
            raise ValueError(
                f"the rows of {name} have shape {array.shape[1:]}, "
                f"but the training rows had shape {shape}"
                + ("; for a single row, pass x[None]" if array.shape == shape else "")
            )
        array = array.reshape(-1, *shape)
    return inputs(array, dtype)


def square(name: str, value: Any, ndim: int = 2, size: int | None = None) -> Any:
    """Like `numbers`, for a symmetric matrix or a stack of them."""
    array = numbers(name, value, (ndim,))
    size = array.shape[-1] if size is None else size
    if array.shape[-2:] != (size, size):
        raise ValueError(f"{name} must be {size}×{size}, but has shape {array.shape}")
    return array


def positive(name: str, value: Any, ndim: tuple[int, ...] = (0,), *, zero: bool = False) -> Any:
    array = numbers(name, value, ndim)
    if not is_traced(array):
        least = np.min(np.asarray(array), initial=1)
        if least < 0 or (least == 0 and not zero):
            raise ValueError(f"{name} must be {'0 or more' if zero else 'positive'}, got {least:g}")
    return array


def weights(value: Any) -> Any:
    array = positive("sample_weight", value, (1,), zero=True)
    return require(array.any(), array, lambda: ValueError("every sample_weight is zero"))


def fraction(name: str, value: Any, ndim: tuple[int, ...] = (0,)) -> Any:
    array = numbers(name, value, ndim)
    if not is_traced(array):
        values = np.asarray(array)
        if (outside := values[(values < 0) | (values > 1)]).size:
            raise ValueError(f"{name} must lie in [0, 1], got {outside[0]:g}")
    return array


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def key(value: Any) -> Array:
    if not isinstance(value, jax.Array) and np.shape(value) != (2,):
        raise ValueError(f"key must be a JAX random key, such as jax.random.key(0); got {value!r}")
    return value


def survives_cast(name: str, array: Any, dtype: Any) -> None:
    """Refuse float64 data so far from zero that float32 would round its variation away."""
    if isinstance(array, np.ndarray) and array.dtype.itemsize > 4 and dtype == np.float32:
        flat = array.reshape(len(array), -1)
        low, high = flat.min(axis=0).astype(float), flat.max(axis=0).astype(float)
        error, spread = np.finfo(dtype).eps * np.maximum(-low, high), high - low
        varies = spread > 1e-5 * error  # by more than a float64's own rounding
        if (lost := varies & (error > 1e-3 * spread)).any():
            raise ValueError(
                f"column {lost.argmax()} of {name} is too far from zero for float32 to hold its "
                "variation. Subtract its mean, or compute in float64 (`with jax.enable_x64():`)"
            )


def same_length(**arrays: Any) -> None:
    (first, length), *others = ((k, len(v)) for k, v in arrays.items() if v is not None)
    for name, other in others:
        if other != length:
            raise ValueError(f"lengths differ: {first} has {length} rows, but {name} has {other}")


def float_type(*arrays: Any) -> np.dtype:
    """The dtype to compute in: the widest float among `arrays`, and at least float32."""
    floats = [a.dtype for a in arrays if a is not None and jnp.issubdtype(a.dtype, jnp.floating)]
    wide = not floats or any(dtype.itemsize > 4 for dtype in floats)
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64 if wide else np.float32))


def cast(array: Any, dtype: Any) -> Any:
    return array if array is None or array.dtype == dtype else array.astype(dtype)


def inputs(x: Any, dtype: Any) -> Any:
    """Rows for a kernel. Integers stay integers, such as tokens, if JAX can hold them."""
    if jnp.issubdtype(x.dtype, jnp.floating):
        return cast(x, dtype)
    if isinstance(x, np.ndarray) and x.dtype.itemsize > 4 and np.abs(x).max() >= 2**31:
        return cast(x, dtype)
    return x


def floats(*arrays: Any) -> tuple[Array, ...]:
    """`arrays` in their common float type."""
    dtype = float_type(*arrays)
    return tuple(cast(array, dtype) for array in arrays)


def failed(ok: Any, result: Any) -> bool:
    """Whether a plain call has to raise. Under a transform the result carries NaN instead."""
    return not is_traced(ok, result) and not np.all(np.asarray(ok))


def require(ok: Any, result: T, error: Callable[[], Exception]) -> T:
    if failed(ok, result):
        raise error()
    return result


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Say where a bad value was found, unless its error does already."""
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error) if place in str(error) else f"{place}: {error}") from None


def _as_array(name: str, value: Any) -> Any:
    if is_traced(value):
        array = value if isinstance(value, jax.Array) else jnp.asarray(value)
    elif isinstance(value, jax.Array):
        # Products of rows with rows have no sharding that an explicit mesh would accept.
        array = np.asarray(value) if jax.typeof(value).sharding.mesh.explicit_axes else value
    else:
        try:
            array = np.asarray(value)
            if array.dtype.kind in "OSU":
                array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be an array of numbers ({error})") from None
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _place(index: tuple[int, ...]) -> str:
    if len(index) > 2:
        return f" in row {index[0]}, at position {index[1:]}"
    return "".join(
        text.format(i) for text, i in zip((" in row {}", ", column {}"), index, strict=False)
    )
