import copy

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import jshort
from jshort import kernels
from jshort.sklearn import (
    NuisanceEraser,
    ShortedKernelRidge,
    ShortedKernelRidgeClassifier,
    ShortedKernelRidgeClassifierCV,
    ShortedKernelRidgeCV,
)
from tests.storage.examples import CLASSES, SITE, X, Y, assert_identical

FRAME = pd.DataFrame(X, columns=["a", "b", "é"]).assign(site=SITE)
SHARED = {
    "nuisance_columns": ["site"],
    "kernel": "linear",
    "cv": KFold(2, shuffle=True, random_state=0),
}
GRID = {"alphas": [1.0], "keeps": [0.0], "cross_fit": False, "max_leakage": 1.0}


@pytest.fixture(scope="module")
def classifier():
    return ShortedKernelRidgeClassifier(**SHARED).fit(FRAME, CLASSES)


def test_a_regressor_keeps_its_column_names_and_its_feature_map(reloaded):
    regressor = ShortedKernelRidge(
        kernel=kernels.FeatureMap(jnp.tanh), nuisance_columns=FRAME.columns[-1:]
    ).fit(FRAME, Y)
    loaded = reloaded(regressor, like=jnp.tanh)
    assert_identical(loaded.predict(FRAME.drop(columns="site")), regressor.predict(FRAME))
    with pytest.raises(ValueError, match="but fit was given"):
        loaded.predict(FRAME.rename(columns={"a": "z"}))


def test_a_classifier_keeps_its_classes_and_probabilities(classifier, reloaded):
    loaded = reloaded(classifier)
    assert_identical(loaded.predict(FRAME), classifier.predict(FRAME))
    assert_identical(loaded.predict_proba(FRAME), classifier.predict_proba(FRAME))
    assert loaded.cv == repr(classifier.cv) and isinstance(classifier.cv, KFold)


@pytest.mark.parametrize("cv", [None, np.int64(3), "loo", (([0, 1], [2]),), [([0, 1], [2])]])
def test_folds_that_are_data_are_kept(cv, classifier, reloaded):
    assert reloaded(copy.copy(classifier).set_params(cv=cv)).cv == cv


@pytest.mark.parametrize(
    ("cls", "y"),
    [(ShortedKernelRidgeCV, Y[:, None]), (ShortedKernelRidgeClassifierCV, pd.Series(CLASSES))],
    ids=["regressor", "classifier"],
)
def test_tuned_estimators_keep_their_results(cls, y, reloaded):
    tuned = cls(**SHARED, **GRID, progress=lambda done, total: None).fit(FRAME, y)
    loaded = reloaded(tuned)
    assert_identical(loaded.predict(FRAME), tuned.predict(FRAME))
    np.testing.assert_equal(loaded.cv_results_, tuned.cv_results_)
    assert (loaded.alpha_, loaded.keep_, loaded.progress) == (1.0, 0.0, False)


def test_an_eraser_continues_where_it_stopped(float32, reloaded):
    eraser = NuisanceEraser(nuisance_columns="site").set_output(transform="pandas").fit(FRAME[:12])
    loaded = reloaded(eraser)
    pd.testing.assert_frame_equal(
        loaded.transform(FRAME), eraser.transform(FRAME), check_exact=True
    )
    assert_identical(*(e.partial_fit(FRAME[12:]).transform(FRAME) for e in (loaded, eraser)))


def test_an_estimator_whose_fit_failed_is_not_saved(path):
    regressor = ShortedKernelRidge()
    with pytest.raises(ValueError, match="no nuisance"):
        regressor.fit(X, Y)
    with pytest.raises(ValueError, match="not fitted"):
        jshort.save(path, regressor)
