"""scikit-learn's own checks. They pass no nuisance, so these subclasses supply one."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from jshort import sklearn as estimators
from jshort import subspaces

WIDEST = 32


class Removing:
    """Removes a scrambled function of the first feature, which the checks' targets do not need."""

    def _read(self, X, nuisance, given, unless, *arguments, **options):
        x, _ = super()._read(X, None, None, None, *arguments, **options)
        return self._widened(x), subspaces.covariates(
            np.sin(50 * np.nan_to_num(x[:, 0], posinf=0, neginf=0))
        )

    def _features(self, X, **options):
        return self._widened(super()._features(X, **options))

    def _widened(self, x):
        """Columns of zeros change no distance, and let the checks' tables share their programs."""
        return np.pad(x, ((0, 0), (0, -x.shape[1] % WIDEST)))


class Ridge(Removing, estimators.ShortedKernelRidge):
    pass


class Classifier(Removing, estimators.ShortedKernelRidgeClassifier):
    pass


class RidgeCV(Removing, estimators.ShortedKernelRidgeCV):
    pass


class ClassifierCV(Removing, estimators.ShortedKernelRidgeClassifierCV):
    pass


class Eraser(Removing, estimators.NuisanceEraser):
    def _widened(self, x):
        return x


@pytest.mark.filterwarnings("ignore::jshort.sklearn.BudgetWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(gamma=0.1),
        Classifier(gamma=0.1),
        RidgeCV(),
        ClassifierCV(),
        Eraser(whiten=False),
        # One check whitens 15 rows of 30 features, which magnifies rounding past its tolerance.
        estimators.NuisanceEraser(keep=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_check_of_scikit_learn_passes(estimator, float32):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
