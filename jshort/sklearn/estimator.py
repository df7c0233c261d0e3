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
from jshort.diagnostics.copies import originals
from jshort.ridge.model import Model
from jshort.sklearn.auditing import audit
from jshort.sklearn.columns import NuisanceEstimator, check_aligned
from jshort.sklearn.report import Audit
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import Groups, nuisances
from jshort.subspaces.reading import factorize, refuse_identifiers
from jshort.sweeps.folds import make_splits
from jshort.sweeps.grid import Grid, Setting


class KernelEstimator(NuisanceEstimator, abc.ABC):
    model_: Model

    @abc.abstractmethod
    def _targets(self, y: Any) -> np.ndarray:
        """The numbers to regress on."""

    @abc.abstractmethod
    def _more_targets(self, name: str, y: Any) -> np.ndarray:
        """The same for further rows, once `_targets` has seen the training rows'."""

    def _refit(self, rows: dict[str, Any], grid: Grid, setting: Setting) -> None:
        self.model_ = grid.refit(setting)

    def _splits(self, cv: Any, rows: dict[str, Any], y: Any, groups: Any) -> Any:
        """The `cv` of `sweep`. `y` is as the user gave it, for a splitter that stratifies."""
        if cv is None or np.isscalar(cv):
            return 5 if cv is None else cv
        if hasattr(cv, "split"):
            subjects = {} if groups is None else {"groups": np.asarray(groups)}
            cv = cv.split(rows["x"], np.asarray(y), **subjects)
        return make_splits(cv, len(rows["x"]))

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        with self._all_or_nothing(), jax.enable_x64(True):
            yield
            # As NumPy arrays, which need nothing of JAX's options or devices.
            self.model_ = on_host(self.model_)

    def _rows(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        nuisance: Any,
        given: Any,
        unless: str | None,
        fewest: int = 2,
    ) -> dict[str, Any]:
        """As the arguments of `fit`, `sweep` and `learn`. `unless` is as for `_read`."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        x, subspace = self._read(X, nuisance, given, unless, ensure_min_samples=fewest)
        x, targets = check.rows("X", x), self._targets(y)
        for part in () if subspace is None else subspace.parts:
            if isinstance(part, Groups):
                count, most = len(np.unique(part.data)), max(len(x) - 1, 2)
                refuse_identifiers("the nuisance", count, len(x), most, "pass them as floats")
        self.conditioned_ = subspace is not None and _has_given(subspace)
        weights = np.asarray(1.0 if sample_weight is None else sample_weight)
        weights = check.weights(np.full(len(x), weights) if weights.ndim == 0 else weights)
        check.same_length(X=x, y=targets, sample_weight=weights)
        return {"x": x, "y": targets, "subspace": subspace, "sample_weight": weights.astype(float)}

    def _audit(self, values: np.ndarray, X: Any, nuisance: Any, **options: Any) -> Audit:
        check_aligned(X=X, nuisance=nuisance, given=options.get("given"))
        if getattr(self, "conditioned_", False) and not (
            "given" in options or _has_given(nuisance)
        ):
            raise ValueError(
                "this model was fitted with given=, so pass given= for these rows too. To count "
                "what it was to preserve as leakage, pass given=None"
            )
        if options.get("groups") is None:
            options["groups"] = originals([self._features(X)])
        return audit(values, self._nuisance_in(X) if nuisance is None else nuisance, **options)

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        x, fences = check.rows("X", self._features(X)), getattr(self, "fences_", None)
        return np.array(self.model_.predict(x if fences is None else np.clip(x, *fences)))


def _has_given(nuisance: Any) -> bool:
    return isinstance(nuisance, Subspace) and any(p.given is not None for p in nuisances(nuisance))


class Regressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """Predictions for new rows. They need no nuisance."""
        return self._scores(X)

    def audit(self, X: Any, y: Any = None, nuisance: Any = None, **options: Any) -> Audit:
        """`jshort.sklearn.audit` of the predictions for rows that `fit` has not seen."""
        return self._audit(self.predict(X), X, nuisance, y=y, **options)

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
        options |= {"decisions": self.predict(X), "classes": self.classes_}
        return self._audit(self.decision_function(X), X, nuisance, y=y, **options)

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

    def _splits(self, cv: Any, rows: dict[str, Any], y: Any, groups: Any) -> Any:
        splits = super()._splits(cv, rows, y, groups)
        if isinstance(splits, list):
            _check_classes_seen(np.unique(column_or_1d(y), return_inverse=True)[1], splits)
        return splits

    def _refit(self, rows: dict[str, Any], grid: Grid, setting: Setting) -> None:
        super()._refit(rows, grid, setting)
        tested, scores = grid.held_out(setting)
        y, weights = rows["y"][tested], rows["sample_weight"][tested]
        weights = weights / weights.mean()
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


def _check_classes_seen(codes: np.ndarray, splits: list) -> None:
    """Scores for a class that their fit hardly saw would calibrate the probabilities backwards."""
    shares = np.bincount(codes) / len(codes)
    starved = [
        (np.bincount(codes[train], minlength=len(shares)) < len(train) * shares / 5)[codes[test]]
        for train, test in splits
    ]
    if (share := np.concatenate(starved).mean()) > 0.25 and len(codes) > 10 * len(shares):
        raise ValueError(
            f"in the folds of cv, {share:.0%} of the test rows are of a class that their training "
            "rows lack, or nearly so. Are the rows sorted by class? Pass a number of folds, which "
            "are shuffled, or a StratifiedKFold"
        )
