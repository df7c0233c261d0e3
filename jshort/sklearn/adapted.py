"""Estimators that adapt to a shift, from pairs or from a few labelled rows after it."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from jshort import _checks as check
from jshort import subspaces
from jshort._jax import on_host
from jshort.learning.learn import learn
from jshort.losses import squared_error
from jshort.sklearn.arguments import gammas_to_try, make_kernel
from jshort.sklearn.columns import check_aligned
from jshort.sklearn.estimator import Classifier, KernelEstimator, Regressor
from jshort.subspaces.base import Subspace


@dataclasses.dataclass(eq=False, repr=False)
class _Adapted(KernelEstimator):
    __metadata_request__fit: ClassVar = {"pairs": True, "shifted": True}

    alpha: float | None = None
    kernel: Any = "linear"
    gamma: float | None = None
    _: dataclasses.KW_ONLY
    pool: bool = True
    fit_intercept: bool = True
    nuisance_columns: Any = None
    degree: int = 3
    coef0: float = 1.0
    solver: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        pairs: Any = None,
        shifted: Any = None,
        nuisance: Any = None,
        given: Any = None,
    ) -> Self:
        """Fit on `X` and `y`, which are from before the shift.

        Args:
            pairs: A list of `(X_before, X_after)`: the same things, row by row, measured before and
                after a change that should not matter. They need no labels.
            shifted: `(X_new, y_new)`, labelled rows from after the shift.
            nuisance: A candidate nuisance for each row of `X`, which needs `shifted`. This and
                `given` are read as by `ShortedKernelRidge.fit`.
        """
        with self._fitting():
            self._learn(self._rows(X, y, sample_weight, nuisance, given, None), pairs, shifted)
        return self

    def compare(self) -> pd.DataFrame:
        """`jshort.Result.compare`: whether adapting helped on these rows."""
        check_is_fitted(self, "model_")
        if not hasattr(self, "result_"):
            raise ValueError("compare needs the rows of the fit, which a saved model does not keep")
        table = self.result_.compare()
        return table if len(self.keep_) else table.drop(index="all shorted")

    def _learn(self, rows: dict[str, Any], pairs: Any, shifted: Any) -> None:
        if (nuisance := rows["subspace"]) is not None and shifted is None:
            raise ValueError(
                "only rows from after the shift can tell how much of a nuisance to remove. Pass "
                "shifted=(X_new, y_new), or use ShortedKernelRidgeCV to meet a leakage budget"
            )
        parts = self._pairs(pairs) + ([] if nuisance is None else [nuisance])
        if not parts and shifted is None and self.alpha is not None:
            raise ValueError(
                "there is nothing to learn: alpha is given, and there are no pairs or shifted "
                "rows. For a plain fit at this alpha, use ShortedKernelRidge(keep=1)"
            )
        options = {
            "subspace": sum(parts) if parts else None,
            "validation": None if shifted is None else self._shifted(shifted),
            "ridge": None if self.alpha is None else check.positive("alpha", self.alpha),
            "loss": None if isinstance(self, Classifier) else squared_error,
            "pool": self.pool,
            "intercept": self.fit_intercept,
            "solver": self.solver,
        }
        gammas = gammas_to_try(self.kernel, "gamma", self.gamma, rows)
        fits = ((learn(make_kernel(self, g, rows), **rows | options), g) for g in gammas)
        result, self.gamma_ = min(fits, key=lambda fit: float(fit[0].loss))
        self.model_, self.result_ = result.model, on_host(result)
        self.alpha_, self.loss_ = float(result.ridge), float(result.loss)
        self.keep_, self.weight_ = np.array(result.keep if parts else []), float(result.weight)
        if isinstance(self, Classifier):
            self.calibration_ = _calibration(rows["y"].shape[1], float(result.temperature))

    def _pairs(self, pairs: Any) -> list[Subspace]:
        if pairs is None:
            return []
        if isinstance(pairs, tuple | list) and pairs and len(getattr(pairs[0], "shape", ())) == 2:
            pairs = [pairs]
        if not isinstance(pairs, tuple | list) or not all(map(_is_couple, pairs)):
            raise ValueError("pairs must be a list of (X_before, X_after)")
        found = []
        for i, pair in enumerate(pairs):
            names = f"pairs[{i}][0]", f"pairs[{i}][1]"
            before, after = map(self._named, names, pair)
            check.same_length(**{names[0]: before, names[1]: after})
            check_aligned(**dict(zip(names, pair, strict=True)))
            found.append(subspaces.pairs(before, after))
        return found

    def _shifted(self, shifted: Any) -> tuple[np.ndarray, np.ndarray]:
        if not _is_couple(shifted):
            raise ValueError("shifted must be a pair (X_new, y_new)")
        x, y = self._named("shifted X", shifted[0]), self._more_targets("shifted y", shifted[1])
        check.same_length(**{"shifted X": x, "shifted y": y})
        return x, y

    def _named(self, name: str, rows: Any) -> np.ndarray:
        with check.naming(f"in {name}"):
            features = self._features(rows)
        return check.rows(name, features)


def _is_couple(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _calibration(columns: int, temperature: float) -> np.ndarray:
    """A temperature alone, since a few rows cannot fit more. It never changes a decision."""
    if columns == 1:
        return np.array([[-1.0], [2.0]]) / temperature
    return np.eye(columns + 1, columns, -1) / temperature


class AdaptedKernelRidge(Regressor, _Adapted):
    """Kernel ridge regression for rows from after a shift: `jshort.learn`, with NumPy arrays.

    Args:
        alpha: The ridge, which is learned by default.
        kernel: As in `ShortedKernelRidge`, like `nuisance_columns`, `degree`, `coef0` and `solver`.
        gamma: By default the best of four, scaled to the spread of the features.
        pool: Let the `shifted` rows join the fit, with a learned weight.

    Attributes:
        keep_: The share kept of each of the `pairs`, and then of each nuisance column.
        alpha_, gamma_, weight_: The ridge, the kernel's gamma and the weight of each shifted row.
        loss_: The held-out loss.
        result_: The `jshort.Result`. `jshort.save` leaves it out.
    """


class AdaptedKernelRidgeClassifier(Classifier, _Adapted):
    """`AdaptedKernelRidge` for two or more classes, with a temperature fitted to held-out rows."""
