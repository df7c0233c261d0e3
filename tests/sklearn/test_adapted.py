import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import jshort
from jshort import kernels, subspaces
from jshort.sklearn import AdaptedKernelRidge, AdaptedKernelRidgeClassifier
from tests.learning.test_shifts import instruments

X, _, Y = instruments(5, 60)
PAIR = instruments(5, 8, seed=1)[:2]
(_, FEW, FEW_Y), (_, NEW, NEW_Y) = instruments(5, 10, seed=2), instruments(5, 500, seed=3)


def named(y):
    return np.where(y > 0, "high", "low")


@pytest.fixture(scope="module")
def regressor():
    return AdaptedKernelRidge().fit(X, Y, pairs=[PAIR])


@pytest.fixture(scope="module")
def classifier():
    return AdaptedKernelRidgeClassifier().fit(X, named(Y), pairs=PAIR, shifted=(FEW, named(FEW_Y)))


def test_the_regressor_is_learn(regressor):
    with jax.enable_x64(True):
        result = jshort.learn(
            kernels.Linear(), X, Y, subspaces.pairs(*PAIR), sample_weight=Y * 0 + 1
        )
    assert_allclose(regressor.predict(NEW), result.model.predict(NEW))
    assert_allclose(
        [regressor.alpha_, *regressor.keep_], np.r_[result.ridge, np.array(result.keep)]
    )
    plain = np.asarray(result.problem.keep(1).predict(NEW))
    assert np.mean((regressor.predict(NEW) - NEW_Y) ** 2) < np.mean((plain - NEW_Y) ** 2) / 2


def test_the_classifier_decides_by_the_scores_and_knows_how_sure_it_is(classifier):
    scores = np.asarray(classifier.model_.predict(NEW))[:, 0]
    assert_array_equal(classifier.predict(NEW), classifier.classes_[1 * (scores > 0.5)])
    accuracy = classifier.score(NEW, named(NEW_Y))
    assert accuracy > 0.8 and classifier.weight_ > 0
    assert abs(classifier.predict_proba(NEW).max(axis=1).mean() - accuracy) < 0.15


def test_they_save_and_pickle(regressor, classifier, tmp_path):
    for estimator, method in (regressor, "predict"), (classifier, "predict_proba"):
        jshort.save(tmp_path / "model", estimator)
        loaded = jshort.load(tmp_path / "model")
        for copy in loaded, pickle.loads(pickle.dumps(estimator)):
            assert_array_equal(getattr(copy, method)(NEW), getattr(estimator, method)(NEW))
            assert_array_equal(copy.keep_, estimator.keep_)
        assert clone(loaded).get_params() == estimator.get_params()
    with pytest.raises(ValueError, match="a saved model does not keep"):
        loaded.compare()


def frame(rows):
    return pd.DataFrame(rows, columns=list("abcde"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": frame(X)}, "pairs must be a list of"),
        ({"pairs": [(frame(X), frame(X[1:]))]}, r"pairs\[0\]\[0\] has 60 rows, but .* has 59"),
        ({"pairs": [(frame(X), frame(X).iloc[:, ::-1])]}, r"in pairs\[0\]\[1\]: The feature names"),
        ({"pairs": [(frame(X * np.nan), frame(X))]}, r"pairs\[0\]\[0\] contains NaN in row 0"),
        ({"pairs": [(frame(X), frame(X)[::-1])]}, "has the index of .* in another order"),
        ({"shifted": frame(FEW)}, "shifted must be a pair"),
        ({"shifted": (frame(FEW), ["High"] * 10)}, r"'High' in row 0, .* \['high', 'low'\]"),
        ({"shifted": (frame(FEW), ["high"] * 9)}, "shifted X has 10 rows, but shifted y has 9"),
        ({"nuisance": X[:, 0]}, r"Pass shifted=\(X_new, y_new\)"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        AdaptedKernelRidgeClassifier().fit(frame(X), named(Y), **arguments)
