"""Which rows each fold trains on, and which it is measured on."""

import heapq
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from jshort import _checks as check
from jshort._blocks import bucket
from jshort._jax import is_traced
from jshort._pytree import pytree, static
from jshort.diagnostics.copies import originals
from jshort.solvers.data import Data
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import throughout


@pytree
class Folds:
    """Folds of one shape, so that they compile once and share products."""

    train: Int[np.ndarray, "folds n"]
    """How many times each row is trained on."""
    test: Int[np.ndarray, "folds h"]
    real: Bool[np.ndarray, "folds h"]
    """False where `test` is only padding."""
    partition: bool = static(default=False)
    """Whether each fold trains on just the other folds' test rows."""

    def trained_sums(self, values: Float[Array, "n c"]) -> Float[Array, "folds c"]:
        return jnp.asarray(self.train, values.dtype) @ values


@pytree
class LeaveOneOut:
    """A fold for each row, which trains on all the others. Its fits have a closed form."""

    test: Int[np.ndarray, "n 1"]
    real: Bool[np.ndarray, "n 1"]

    def trained_sums(self, values: Float[Array, "n c"]) -> Float[Array, "n c"]:
        return values.sum(axis=0, keepdims=True) - values


def weights_in(folds: Folds | LeaveOneOut, weights: Array) -> Float[Array, "folds h"]:
    """The test rows' weights, and zero for the padding."""
    return weights[folds.test] * folds.real.astype(weights.dtype)


def repeated(subjects: np.ndarray) -> np.ndarray | None:
    """The subjects numbered from 0, or None if each appears once."""
    distinct, codes = np.unique(subjects, return_inverse=True)
    return codes if len(distinct) < len(codes) else None


def tested_subjects(folds: Folds | LeaveOneOut, subjects: np.ndarray) -> np.ndarray | None:
    """`repeated`, for the test rows of all folds."""
    real = folds.real.ravel()
    if (found := repeated(subjects[folds.test.ravel()[real]])) is None:
        return None
    codes = np.zeros(len(real), np.int32)
    codes[real] = found
    return codes


def make_folds(splits: list[tuple[np.ndarray, np.ndarray]] | str, n: int, size: int) -> Any:
    """For `n` rows that have been padded to `size`."""
    if isinstance(splits, str):
        rows = np.arange(size, dtype=np.int32)[:, None]
        return LeaveOneOut(rows, rows < n)
    sizes = np.array([len(test) for _, test in splits])
    height = bucket(int(sizes.max()), 64)
    trained, tested = (
        np.stack([np.bincount(rows, minlength=size) for rows in side])
        for side in zip(*splits, strict=True)
    )
    return Folds(
        trained.astype(np.int32),
        np.stack([np.resize(test, height) for _, test in splits]).astype(np.int32),
        np.arange(height) < sizes[:, None],
        bool(tested.sum(axis=0).max() == 1)
        and np.array_equal(trained, tested.sum(axis=0) - tested),
    )


def make_splits(
    cv: Any, n: int, subjects: np.ndarray | None = None, counted: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray]] | str:
    """Checked (train, test) indices, or "loo". Rows that are not `counted` move no other row."""
    if isinstance(cv, str):
        if cv != "loo":
            raise ValueError(f"cv must be a fold count, 'loo' or (train, test) pairs; got {cv!r}")
        if subjects is not None:
            raise ValueError("cv='loo' would split the rows of a subject; with groups, use folds")
        return cv
    if hasattr(cv, "split"):
        raise ValueError("cv takes a splitter's splits: pass list(splitter.split(x, y))")
    if np.isscalar(cv) or cv is None:
        count, counted = check.count("cv", cv, 2), np.ones(n, bool) if counted is None else counted
        if subjects is None:
            fold = np.empty(n, int)
            fold[counted] = assign(int(counted.sum()), count, None)
            fold[~counted] = np.arange(counted.sum(), n) % count
        else:
            fold = assign(n, count, subjects)
        cv = [(fold != f, fold == f) for f in range(count)]
    pairs = list(cv)
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError("cv must be a list of (train, test) pairs, also when there is only one")
    splits = [(_indices(train, n), _indices(test, n)) for train, test in pairs]
    units = np.arange(n) if subjects is None else subjects
    for i, (train, test) in enumerate(splits):
        if np.isin(units[test], units[train]).any():
            shared = "row" if subjects is None else "subject"
            raise ValueError(f"split {i} of cv has a {shared} in both its train and its test rows")
        if counted is not None and not counted[train].any():
            raise ValueError(f"split {i} of cv trains only on rows of zero weight")
    return splits


def assign(n: int, count: int, subjects: np.ndarray | None, seed: int = 0) -> np.ndarray:
    """Each row's fold. Rows are shuffled, since real tables come sorted; subjects stay whole."""
    sizes = np.ones(n, int) if subjects is None else np.bincount(subjects)
    if count > len(sizes):
        kind = "rows" if subjects is None else "subjects"
        raise ValueError(f"cannot make {count} folds from {len(sizes)} {kind}")
    order = np.random.default_rng(seed).permutation(len(sizes))
    if subjects is None:
        return order % count
    fold = np.empty(len(sizes), int)
    loads: list[tuple[int, int]] = [(0, f) for f in range(count)]
    for subject in order[np.argsort(-sizes[order], kind="stable")]:
        load, lightest = loads[0]
        fold[subject] = lightest
        heapq.heapreplace(loads, (load + int(sizes[subject]), lightest))
    return fold[subjects]


def _indices(rows: Any, n: int) -> np.ndarray:
    try:
        indices = np.arange(n)[np.asarray(rows)]
    except IndexError as error:
        raise ValueError(f"cv must hold indices or masks of the {n} rows ({error})") from None
    if indices.ndim != 1 or not len(indices):
        raise ValueError("each split of cv needs a list of train rows and a list of test rows")
    return indices


def original_rows(data: Data, measured: Subspace | None = None) -> np.ndarray:
    """`originals`, among the rows that have any weight. Copies agree in `measured` too."""
    rows = np.arange(len(data))
    counted = slice(None) if data.weights is None else np.asarray(data.weights) > 0
    tables = (
        data.y,
        data.x,
        *(part.data for part in throughout(data.subspace) + throughout(measured)),
    )
    rows[counted] = rows[counted][originals([np.asarray(table)[counted] for table in tables])]
    return rows


def merged(data: Data, measured: Subspace | None) -> Data:
    """With the weight of all copies of a row on one of them, which changes no fit to all the rows.

    A copy in the training rows would flatter the held-out one.
    """
    if is_traced(data, measured):
        return data
    if np.array_equal(rows := original_rows(data, measured), np.arange(len(data))):
        return data
    return data.replace(weights=np.bincount(rows, data.weights, len(data)).astype(data.dtype))
