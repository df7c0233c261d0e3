"""Models trained afresh on a set of outputs, to see what can still be read from them."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from jshort.sweeps.folds import assign

FOLDS, MOST_ROWS = 3, 10_000


class Probes:
    """Each probe gives a cross-validated R², never negative, on at most 10,000 of the rows."""

    def __init__(self, outputs: np.ndarray, subjects: np.ndarray | None) -> None:
        fold = assign(len(outputs), FOLDS, subjects)
        self.rows = np.random.default_rng(0).permutation(len(outputs))[:MOST_ROWS]
        self.inputs, self.fold = scale(outputs[self.rows] - outputs[0]), fold[self.rows]

    def linear(self, targets: Any, given: Any = None) -> float:
        return self._gain(RidgeCV(np.logspace(-2, 5, 8)), targets, given)

    def forest(self, targets: Any, given: Any = None) -> float:
        leaf = max(5, round(len(self.rows) ** 0.5 / 3))
        # Each split tries 30 of the outputs, which bounds the cost of wide embeddings.
        features = min(self.inputs.shape[1], 30) / self.inputs.shape[1]
        model = ExtraTreesRegressor(
            30, min_samples_leaf=leaf, max_features=features, random_state=0
        )
        return self._gain(model, targets, given)

    def _gain(self, model: Any, targets: Any, given: Any) -> float:
        """The share of the error left by `given`, or by the mean, that the outputs remove."""
        y = np.asarray(targets)[self.rows]
        inputs, before = self.inputs, np.sum((y - y.mean(axis=0)) ** 2)
        if given is not None and given.shape[1]:
            known = scale(np.asarray(given)[self.rows])
            inputs, before = np.hstack([known, inputs]), min(before, self._error(model, known, y))
        return max(0.0, float(1 - self._error(model, inputs, y) / before)) if before > 0 else 0.0

    def _error(self, model: Any, x: np.ndarray, y: np.ndarray) -> float:
        y = y[:, 0] if y.shape[1] == 1 else y
        tests = [self.fold == f for f in np.unique(self.fold)]
        return sum(np.sum((model.fit(x[~t], y[~t]).predict(x[t]) - y[t]) ** 2) for t in tests)
