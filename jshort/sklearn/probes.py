"""Models trained afresh on a set of outputs, to see what can still be read from them."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from jshort.sweeps.folds import assign

FOLDS, MOST_ROWS = 3, 10_000


def probe(
    outputs: np.ndarray, subjects: Any, targets: Any, given: Any = None, forest: bool = False
) -> float:
    """The share of the error left by `given`, or by the mean, that the outputs remove.

    It is cross-validated on at most 10,000 of the rows, with a ridge or a forest.
    """
    rows = np.random.default_rng(0).permutation(len(outputs))[:MOST_ROWS]
    inputs, y = scale(outputs[rows] - outputs[0]), np.asarray(targets)[rows]
    fold = assign(len(outputs), FOLDS, subjects)[rows]
    model = _forest(*inputs.shape) if forest else RidgeCV(np.logspace(-2, 5, 8))

    def error(x: np.ndarray) -> float:
        tests, z = [fold == f for f in np.unique(fold)], y[:, 0] if y.shape[1] == 1 else y
        return sum(np.sum((model.fit(x[~t], z[~t]).predict(x[t]) - z[t]) ** 2) for t in tests)

    before = np.sum((y - y.mean(axis=0)) ** 2)
    if given is not None and given.shape[1]:
        known = scale(np.asarray(given)[rows])
        inputs, before = np.hstack([known, inputs]), min(before, error(known))
    return max(0.0, float(1 - error(inputs) / before)) if before > 0 else 0.0


def _forest(rows: int, outputs: int) -> Any:
    """Each split tries 30 of the outputs, which bounds the cost of wide embeddings."""
    leaf, share = max(5, round(rows**0.5 / 3)), min(outputs, 30) / outputs
    return ExtraTreesRegressor(30, min_samples_leaf=leaf, max_features=share, random_state=0)
