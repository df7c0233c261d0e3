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
) -> tuple[float, float]:
    """The share of the error left by `given`, or by the mean, that the outputs remove.

    It is cross-validated on at most 10,000 of the rows, with a ridge or a forest. The first share
    is over all the targets. The second is for the combination of them that is read best, so that
    the contrasts among many groups do not drown one that leaks.
    """
    rows = np.random.default_rng(0).permutation(len(outputs))[:MOST_ROWS]
    inputs, y = scale(outputs[rows] - outputs[0]), np.asarray(targets)[rows]
    fold = assign(len(outputs), FOLDS, subjects)[rows]
    tests, y = [fold == f for f in np.unique(fold)], y - y.mean(axis=0)
    model = _forest(*inputs.shape) if forest else RidgeCV(np.logspace(-2, 5, 8))

    def errors(x: np.ndarray) -> np.ndarray:
        left, z = y.copy(), y[:, 0] if y.shape[1] == 1 else y
        for t in tests:
            left[t] -= model.fit(x[~t], z[~t]).predict(x[t]).reshape(-1, y.shape[1])
        return left

    before = y
    if given is not None and given.shape[1]:
        known = scale(np.asarray(given)[rows])
        inputs, before = np.hstack([known, inputs]), min(y, errors(known), key=np.linalg.norm)
    both = np.stack([before, errors(inputs)])
    # A fold's combination is that in which its predictions vary most, which reads no label of its.
    best = [both[:, t] @ _leading(both[0, t] - both[1, t]) for t in tests]
    pooled = _share(both)
    return pooled, max(pooled, _share(np.hstack(best)))


def _leading(predictions: np.ndarray) -> np.ndarray:
    centred = predictions - predictions.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, -1]


def _share(errors: np.ndarray) -> float:
    before, after = (float(np.sum(each**2)) for each in errors)
    return max(0.0, 1 - after / before) if before > 0 else 0.0


def _forest(rows: int, outputs: int) -> Any:
    """Each split tries 30 of the outputs, which bounds the cost of wide embeddings."""
    leaf, share = max(5, round(rows**0.5 / 3)), min(outputs, 30) / outputs
    return ExtraTreesRegressor(30, min_samples_leaf=leaf, max_features=share, random_state=0)
