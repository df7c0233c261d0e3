"""What the fixed and the tuned estimators share: reading the rows, predicting and auditing."""

import abc
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
import scipy.special
from pandas.api.types import infer_dtype
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from jshort import _checks as check
from jshort._jax import on_host
from jshort.ridge.model import Model
from jshort.sklearn.auditing import Audit, audit
from jshort.sklearn.columns import NuisanceEstimator
from jshort.sklearn.training import Training
from jshort.subspaces.nuisance import Groups
from jshort.subspaces.reading import factorize
from jshort.sweeps.grid import Grid, Setting


class Predictor(NuisanceEstimator, abc.ABC):
    model_: Model

    @abc.abstractmethod
    def _targets(self, y: Any) -> np.ndarray:
        """The numbers to regress on."""

    @abc.abstractmethod
    def _more_targets(self, name: str, y: Any) -> np.ndarray:
        """The same for further rows, once `_targets` has seen the training rows'."""

    @abc.abstractmethod
    def _needs_nuisance_unless(self) -> str | None:
        """The setting that would do without a nuisance, or None if it is set."""

    def _calibrate(self, training: Training, grid: Grid, setting: Setting) -> None:
        """Learn from a setting's held-out predictions."""

    def _fit(
        self,
        train: Callable[[Training], Model],
        X: Any,
        y: Any,
        sample_weight: Any,
        nuisance: Any,
        given: Any,
        groups: Any,
    ) -> Self:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        with self._all_or_nothing(), jax.enable_x64(True):
            model = train(self._training(X, y, sample_weight, nuisance, given, groups))
            # As NumPy arrays, which need nothing of JAX's options or devices.
            self.model_ = on_host(model)
        return self

    def _training(
        self, X: Any, y: Any, sample_weight: Any, nuisance: Any, given: Any, groups: Any
    ) -> Training:
        fewest = 2 if hasattr(self, "cv") or hasattr(self, "pool") else 1
        x, subspace = self._read(
            X, nuisance, given, self._needs_nuisance_unless(), ensure_min_samples=fewest
        )
        x, targets = check.rows("X", x), self._targets(y)
        for part in () if subspace is None else subspace.parts:
            if isinstance(part, Groups) and part.size >= len(x) == len(np.unique(part.data)) > 2:
                raise ValueError(
                    "every row is in a nuisance group of its own, so removing the groups would "
                    "leave nothing. If the values are measurements, pass them as floats"
                )
        weights = np.asarray(1.0 if sample_weight is None else sample_weight)
        weights = check.weights(np.full(len(x), weights) if weights.ndim == 0 else weights)
        check.same_length(X=x, y=targets, sample_weight=weights)
        return Training(x, targets, subspace, weights.astype(float), np.asarray(y), groups)

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return np.array(self.model_.predict(check.rows("X", self._features(X))))


class Regressor(MultiOutputMixin, RegressorMixin, Predictor):
    def predict(self, X: Any) -> np.ndarray:
        """Predictions for new rows. They need no nuisance."""
        return self._scores(X)

    def audit(self, X: Any, y: Any = None, nuisance: Any = None, **options: Any) -> Audit:
        """`jshort.sklearn.audit` of the predictions for rows that `fit` has not seen."""
        predictions = self.predict(X)
        nuisance = self._nuisance_in(X) if nuisance is None else nuisance
        return audit(predictions, nuisance, y=y, **options)

    def _targets(self, y: Any) -> np.ndarray:
        return self._more_targets("y", y)

    def _more_targets(self, name: str, y: Any) -> np.ndarray:
        if infer_dtype(np.asarray(y).ravel()) == "string":
            classifier = type(self).__name__.replace("Ridge", "RidgeClassifier")
            raise ValueError(f"{name} must be numbers, but is text. For classes, use {classifier}")
        array = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name=name)
        return np.asarray(check.rows(name, array, (1, 2)), float)


class Classifier(ClassifierMixin, Predictor):
    """Regresses on one-hot classes. A logistic fit to the held-out scores gives probabilities."""

    classes_: np.ndarray
    calibration_: np.ndarray
    """The logits are `[1, scores] @ calibration_`."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Calibrated logits: (n,) for two classes. They are linear in the shorted scores."""
        logits = self._scores(X) @ self.calibration_[1:] + self.calibration_[0]
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = self.decision_function(X)
        if logits.ndim == 1:
            return scipy.special.expit(np.column_stack([-logits, logits]))
        return scipy.special.softmax(logits, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each new row. They need no nuisance."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def audit(self, X: Any, y: Any = None, nuisance: Any = None, **options: Any) -> Audit:
        """`jshort.sklearn.audit` of the logits and decisions for rows that `fit` has not seen."""
        logits, decisions = self.decision_function(X), self.predict(X)
        nuisance = self._nuisance_in(X) if nuisance is None else nuisance
        return audit(logits, nuisance, y=y, decisions=decisions, classes=self.classes_, **options)

    def _targets(self, y: Any) -> np.ndarray:
        labels = column_or_1d(y, warn=True)
        # Either names the row of a missing label.
        (check.rows if labels.dtype.kind == "f" else factorize)("y", labels)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_.tolist()[0]!r}; it needs at least two"
            )
        return self._coded(codes)

    def _more_targets(self, name: str, y: Any) -> np.ndarray:
        return self._coded(factorize(name, column_or_1d(y), self.classes_.tolist())[0])

    def _coded(self, codes: np.ndarray) -> np.ndarray:
        one_hot = (codes[:, None] == np.arange(len(self.classes_))).astype(float)
        return one_hot[:, 1:] if len(self.classes_) == 2 else one_hot

    def _calibrate(self, training: Training, grid: Grid, setting: Setting) -> None:
        rows, scores = grid.held_out(setting)
        # Leave-one-out predicts the padding too.
        rows, scores = rows[rows < len(training.x)], scores[rows < len(training.x)]
        weights, classes = training.weights[rows], np.arange(len(self.classes_))
        codes = np.searchsorted(self.classes_, training.labels.ravel()[rows])
        mean = np.average(scores, axis=0, weights=weights)
        spread = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=weights).mean())
        # Useless scores look slightly wrong out of fold, where a class that is common in the test
        # rows is rare in the others. They must give the classes' shares, not a reversed ranking.
        if np.average((scores - mean) * training.y[rows], axis=0, weights=weights).sum() < 1e-9:
            spread = np.inf
        # One faint row of each class at the mean covers a class that no test fold holds.
        logistic = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=500).fit(
            np.pad((scores - mean) / spread, ((0, len(classes)), (0, 0))),
            np.r_[codes, classes],
            np.r_[weights, np.full(len(classes), 0.01)],
        )
        slopes = logistic.coef_.T / spread
        self.calibration_ = np.vstack([logistic.intercept_ - mean @ slopes, slopes])
