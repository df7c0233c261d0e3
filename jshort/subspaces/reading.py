"""From the user's numbers and labels to nuisance subspaces."""

import datetime
import decimal
import math
import reprlib
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import is_traced
from jshort.kernels.base import Kernel
from jshort.subspaces.base import Subspace, Union
from jshort.subspaces.curves import curves
from jshort.subspaces.nuisance import Covariates, Groups, Levels, Scale, check_rows, nuisances

MAX_LEVELS = 2000
_QUANTITIES: dict[Any, Callable[[Any], float]] = {
    decimal.Decimal: float,
    datetime.datetime: lambda moment: moment.timestamp(),
    datetime.timedelta: lambda duration: duration.total_seconds(),
}


def covariates(
    z: ArrayLike,
    given: Any = None,
    kernel: Kernel | None = None,
    *,
    outputs: Sequence[int] | None = None,
) -> Subspace:
    """The directions along which the features covary with the numbers `z`, (n,) or (n, k).

    Args:
        z: One row for each training row.
        given: What to regress out of `z` first, so that predictions may follow it. Floats are
            numbers; text, booleans and categoricals are groups; `covariates(...)`, `groups(...)`
            and their sums say which.
        kernel: Take smooth functions of `z` too: this kernel's leading ones, at most 16, with each
            column of `z` standardised. `Polynomial(2)` adds squares, and `RBF(1.0)` gentle curves.
        outputs: Under a matrix-valued kernel, the outputs to act on. All by default.
    """
    return _covariates("z", z, given, outputs, kernel)


def groups(
    labels: ArrayLike,
    given: Any = None,
    levels: int | Sequence[Any] | None = None,
    *,
    outputs: Sequence[int] | None = None,
) -> Subspace:
    """The directions along which the mean features of the groups differ; one for each level.

    Args:
        labels: One label of any type for each training row.
        given: As for `covariates`.
        levels: The sorted distinct labels by default. A count means that `labels` are codes from
            0 up to it, which may be traced. A sequence lists the labels, in order.
        outputs: As for `covariates`.
    """
    return _groups("labels", labels, given, levels, outputs)


def infer(name: str, value: Any, given: Any = None) -> Subspace:
    """Read each column as numbers or as groups, by its type. Refuse to guess for integer codes."""
    if isinstance(value, Subspace):
        parts = nuisances(value)
        if len(parts) != len(value.parts):
            raise ValueError(f"{name} must be made of covariates and groups")
        if given is None:
            return value
        if any(part.given is not None for part in parts):
            raise ValueError(f"{name} already has a `given`; pass it in one place")
        return Union(tuple(part.conditioned(_given(given, name, part.data)) for part in parts))
    if hasattr(value := as_pandas(value), "columns") and hasattr(value, "items"):
        columns = [(f"{name} column {key!r}", column) for key, column in value.items()]
    else:
        array = _labels(value)
        if jnp.issubdtype(array.dtype, jnp.floating) and not _is_categorical(value):
            return _covariates(name, array, given, None)
        if array.ndim != 2:
            return _infer_column(name, value, given)
        columns = [(f"{name} column {j}", array[:, j]) for j in range(array.shape[1])]
    if not columns:
        raise ValueError(f"{name} has no columns")
    return Union(tuple(part for key, column in columns for part in infer(key, column, given).parts))


def as_pandas(value: Any) -> Any:
    """A data frame or series of any library as that of pandas. Anything else is left as it is."""
    if value is None or isinstance(value, np.ndarray | jax.Array | list | tuple):
        return value
    import narwhals.stable.v2 as nw

    frame = nw.from_native(value, pass_through=True, eager_only=True, allow_series=True)
    return frame.to_pandas() if isinstance(frame, nw.DataFrame | nw.Series) else value


def _infer_column(name: str, value: Any, given: Any) -> Subspace:
    array = _labels(value)
    if array.dtype == object and all(isinstance(v, int | float | np.number) for v in array.flat):
        array = np.array(array.tolist())
    if _is_categorical(value):
        return _groups(name, array, given, None, None)
    array = _quantities(array)
    if jnp.issubdtype(array.dtype, jnp.floating) or (is_traced(array) and array.dtype == bool):
        return _covariates(name, array, given, None)
    integers = bool(jnp.issubdtype(array.dtype, jnp.integer))
    if integers and (is_traced(array) or len(np.unique(array)) > 2):
        raise ambiguous(name)
    return _groups(name, array, given, None, None, guessed=integers)


def ambiguous(name: str) -> ValueError:
    return ValueError(
        f"{name} holds integers, which could be codes or quantities. For groups, pass "
        "values.astype(str) or subspaces.groups(values); for numbers, pass "
        "values.astype(float) or subspaces.covariates(values)"
    )


def _quantities(array: Any) -> Any:
    """Decimals, times and durations as floats. Anything else is left as it is."""
    if array.dtype.kind in "mM":
        return (array - np.zeros((), array.dtype)) / np.ones((), array.dtype.str.replace("M", "m"))
    for kind, number in _QUANTITIES.items() if array.dtype == object else ():
        if all(isinstance(value, kind) for value in array.flat):
            return np.array([math.nan if _is_missing(value) else number(value) for value in array])
    return array


def _covariates(name: str, z: Any, given: Any, outputs: Any, kernel: Any = None) -> Subspace:
    data: Any = check.rows(name, z, (1, 2))
    data = data.reshape(len(data), -1)
    origin, unit, added = np.zeros(data.shape[1]), np.ones(data.shape[1]), ""
    if not is_traced(data):
        data, origin, unit = _scaled(np.asarray(data, np.float64))
    if kernel is not None:
        if is_traced(data, kernel):
            raise ValueError(
                "with a kernel, the values of z decide how many columns there are, so call "
                "covariates outside jit, vmap or grad, and pass its result in"
            )
        more = _scaled(curves(data, kernel))
        data, origin, unit = map(np.hstack, zip((data, origin, unit), more, strict=True))
        added = f"{zlib.crc32(more[0].tobytes()):08x}" if more[0].size else ""
    scale = Scale(tuple(origin.tolist()), tuple(unit.tolist()), added)
    return Covariates(data, _given(given, name, data), _outputs(outputs), scale)


def _scaled(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Timestamps and the like would lose their low digits, or overflow, in JAX's 32 bits."""
    origin = np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
    reach = np.abs(steps := values - origin).max(axis=0)
    varies = reach > 4 * np.spacing(np.abs(origin))
    unit = np.ldexp(1.0, np.frexp(np.where(varies, reach, origin))[1])
    return steps / unit * varies, origin, unit


def _groups(
    name: str, labels: Any, given: Any, levels: Any, outputs: Any, guessed: bool = False
) -> Subspace:
    array = _labels(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not len(array):
        raise ValueError(f"{name} must have one label for each row, but has shape {array.shape}")
    if isinstance(levels, int | np.integer):
        names = range(check.count("levels", levels))
        if is_traced(array) and not jnp.issubdtype(array.dtype, jnp.floating):
            codes = array.astype(np.int32)
        else:
            codes, _ = factorize(name, array, names)
    else:
        codes, names = factorize(name, array, levels)
    if levels is None and len(codes) > 20 and any(isinstance(v, float) and v % 1 for v in names):
        refuse_identifiers(name, len(names), len(codes), len(codes) / 2, "use subspaces.covariates")
    if len(names) > MAX_LEVELS:
        raise ValueError(
            f"{name} has {len(names):,} levels, and the limit is {MAX_LEVELS:,}. "
            "If these are measurements, give them as numbers"
        )
    found = Levels(len(names), names, guessed)
    return Groups(codes, _given(given, name, codes), _outputs(outputs), found)


def refuse_identifiers(name: str, count: int, rows: int, most: float, advice: str) -> None:
    """Removing groups that are mostly single rows would leave nothing. `most` may be removed."""
    if count > most:
        raise ValueError(
            f"{name} has {count:,} groups in {rows:,} rows. For measurements, {advice}"
        )


def factorize(name: str, labels: Any, levels: Any = None) -> tuple[Any, Sequence[Any]]:
    """Each label's position among `levels`, which default to the sorted distinct labels."""
    if is_traced(labels):
        raise ValueError(f"traced {name} must be integer codes, with levels=<how many there are>")
    array = np.asarray(_labels(labels))
    if array.dtype == object:
        seen: dict[Any, int] = {}
        found = np.array([seen.setdefault(label, len(seen)) for label in array], np.int32)
        distinct = list(seen)
    else:
        unique, found = np.unique(array, return_inverse=True)
        distinct = unique.tolist()
    for i, label in enumerate(distinct):
        if _is_missing(label):
            raise ValueError(
                f"{name} contains NaN or a missing label in row {np.argmax(found == i)}"
            )
    names = in_order(distinct) if levels is None else list(levels)
    position = {label: i for i, label in enumerate(names)}
    for i, label in enumerate(distinct):
        if label not in position:
            row = np.argmax(found == i)
            known = reprlib.repr(list(names))
            raise ValueError(f"{name} has {label!r} in row {row}, which is not among {known}")
    return np.array([position[label] for label in distinct], np.int32)[found], tuple(names)


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Sorted, with numbers before text."""
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def _labels(value: Any) -> Any:
    """An array in which a list's labels keep their own types."""
    if is_traced(value):
        return jnp.asarray(value)
    array = np.asarray(value)
    mixed = isinstance(value, list | tuple) and array.dtype.kind in "SU"
    return np.array(value, dtype=object) if mixed else array


def _is_missing(label: Any) -> bool:
    """None, or a value that does not plainly equal itself: NaN, NaT or pandas' NA."""
    same = label == label
    return label is None or not isinstance(same, bool | np.bool_) or not same


def _is_categorical(value: Any) -> bool:
    return str(getattr(value, "dtype", "")) == "category"


def _given(given: Any, name: str, data: Any) -> Subspace | None:
    if given is None:
        return None
    subspace = infer("given", given)
    check_rows("given", subspace, **{name: data})
    return subspace


def _outputs(outputs: Sequence[int] | None) -> tuple[int, ...] | None:
    if outputs is None:
        return None
    if not len(outputs):
        raise ValueError("outputs must name at least one output")
    return tuple(check.count("outputs", output, 0) for output in outputs)
