"""What the kernel ridge estimators share: reading the rows, predicting and auditing."""

import abc
import contextlib
from collections.abc import Iterator
from typing import Any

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
from jshort.sklearn.columns import NuisanceEstimator, check_aligned
from jshort.subspaces.nuisance import Groups
from jshort.subspaces.reading import factorize, refuse_identifiers
from jshort.sweeps.grid import Grid, Setting


class KernelEstimator(NuisanceEstimator, abc.ABC):
    model_: Model

    @abc.abstractmethod
    def _targets(self, y: Any) -> np.ndarray:
        """The numbers to regress on."""

    @abc.abstractmethod
    def _more_targets(self, name: str, y: Any) -> np.ndarray:
        """The same for further rows, once `_targets` has seen the training rows'."""

    def _calibrate(self, rows: dict[str, Any], grid: Grid, setting: Setting) -> None:
        """Learn from a setting's held-out predictions."""

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        with self._all_or_nothing(), jax.enable_x64(True):
            yield
            # As NumPy arrays, which need nothing of JAX's options or devices.
            self.model_ = on_host(self.model_)

    def _rows(
        self, X: Any, y: Any, sample_weight: Any, nuisance: Any, given: Any, unless: str | None
    ) -> dict[str, Any]:
        """As the arguments of `fit`, `sweep` and `learn`. `unless` is as for `_read`."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        fewest = 2 if hasattr(self, "cv") or hasattr(self, "pool") else 1
        x, subspace = self._read(X, nuisance, given, unless, ensure_min_samples=fewest)
        x, targets = check.rows("X", x), self._targets(y)
        for part in () if subspace is None else subspace.parts:
            if isinstance(part, Groups):
                count, most = len(np.unique(part.data)), max(len(x) - 1, 2)
                refuse_identifiers("the nuisance", count, len(x), most, "pass them as floats")
        weights = np.asarray(1.0 if sample_weight is None else sample_weight)
        weights = check.weights(np.full(len(x), weights) if weights.ndim == 0 else weights)
        check.same_length(X=x, y=targets, sample_weight=weights)
        return {"x": x, "y": targets, "subspace": subspace, "sample_weight": weights.astype(float)}

    def _nuisance_of(self, X: Any, nuisance: Any, given: Any) -> Any:
        check_aligned(X=X, nuisance=nuisance, given=given)
        return self._nuisance_in(X) if nuisance is None else nuisance

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return np.array(self.model_.predict(check.rows("X", self._features(X))))


class Regressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """Predictions for new rows. They need no nuisance."""
        return self._scores(X)

    def audit(self, X: Any, y: Any = None, nuisance: Any = None, **options: Any) -> Audit:
        """`jshort.sklearn.audit` of the predictions for rows that `fit` has not seen."""
        predictions = self.predict(X)
        nuisance = self._nuisance_of(X, nuisance, options.get("given"))
        return audit(predictions, nuisance, y=y, **options)

    def _targets(self, y: Any) -> np.ndarray:
        return self._more_targets("y", y)

    def _more_targets(self, name: str, y: Any) -> np.ndarray:
        if infer_dtype(np.asarray(y).ravel()) == "string":
            classifier = type(self).__name__.replace("Ridge", "RidgeClassifier")
            raise ValueError(f"{name} must be numbers, but is text. For classes, use {classifier}")
        array = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name=name)
        return np.asarray(check.rows(name, array, (1, 2)), float)


class Classifier(ClassifierMixin, KernelEstimator):
    """Regresses on one-hot classes. A logistic fit to the held-out scores gives probabilities."""

    classes_: np.ndarray
    calibration_: np.ndarray
    """The logits are `[1, scores] @ calibration_`."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Calibrated logits: (n,) for two classes. They are linear in the shorted scores."""
        logits = self._scores(X) @ self.calibration_[1:] + self.calibration_[0]
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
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
        nuisance = self._nuisance_of(X, nuisance, options.get("given"))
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

    def _calibrate(self, rows: dict[str, Any], grid: Grid, setting: Setting) -> None:
        tested, scores = grid.held_out(setting)
        y, weights = rows["y"][tested], rows["sample_weight"][tested]
        classes = np.arange(len(self.classes_))
        codes = y[:, 0].astype(int) if len(classes) == 2 else y.argmax(axis=1)
        mean = np.average(scores, axis=0, weights=weights)
        spread = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=weights).mean())
        # Useless scores look slightly wrong out of fold, where a class that is common in the test
        # rows is rare in the others. They must give the classes' shares, not a reversed ranking.
        if np.average((scores - mean) * y, axis=0, weights=weights).sum() < 1e-9:
            spread = np.inf
        # One faint row of each class at the mean covers a class that no test fold holds.
        logistic = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=500).fit(
            np.pad((scores - mean) / spread, ((0, len(classes)), (0, 0))),
            np.r_[codes, classes],
            np.r_[weights, np.full(len(classes), 0.01)],
        )
        slopes = logistic.coef_.T / spread
        self.calibration_ = np.vstack([logistic.intercept_ - mean @ slopes, slopes])
