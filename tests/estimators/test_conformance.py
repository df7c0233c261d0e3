import pytest
from sklearn.utils.estimator_checks import check_estimator

from jshort import sklearn as estimators


@pytest.mark.parametrize(
    "estimator",
    [
        estimators.ShortedKernelRidge(keep=1),
        estimators.ShortedKernelRidgeClassifier(keep=1),
        estimators.ShortedKernelRidgeCV(None),
        estimators.ShortedKernelRidgeClassifierCV(None),
        estimators.NuisanceEraser(keep=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_check_of_scikit_learn_passes(estimator, float32):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
