import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from jshort.sklearn import ShortedKernelRidgeClassifier, ShortedKernelRidgeClassifierCV
from tests import reference
from tests.sklearn.tables import NEW, TRAIN, rows

X, Y, SITE = TRAIN
NORTH = SITE == "north"
LABELS = np.where(Y > 1, "yes", "no")


def test_probabilities_are_a_logistic_fit_to_dense_out_of_fold_scores():
    def scores(train, new):
        y = 1.0 * (LABELS[train] == "yes")
        return reference.shorted_ridge(reference.rbf(2**0.5), X[train], y, NORTH[train], new)[
            :, None
        ]

    held_out = np.vstack([scores(train, X[test]) for train, test in KFold(5).split(X)])
    logistic = LogisticRegression(tol=1e-10).fit(held_out / held_out.std(), LABELS)
    expected = logistic.predict_proba(scores(slice(None), NEW.x) / held_out.std())
    model = ShortedKernelRidgeClassifier(cv=KFold(5)).fit(X, LABELS, nuisance=SITE)
    assert_allclose(model.predict_proba(NEW.x), expected, atol=1e-3)
    assert_allclose(scipy.special.expit(model.decision_function(NEW.x)), expected[:, 1], atol=1e-3)
    assert_array_equal(model.predict(NEW.x), np.where(expected[:, 1] > 0.5, "yes", "no"))


@pytest.mark.parametrize("cv", [5, "loo"])
def test_a_model_that_memorises_noise_is_not_confident(cv):
    # One set of 240 coins can look predictable by chance, so take the mean of several.
    model, sets = ShortedKernelRidgeClassifier(1e-3, gamma=3.0, cv=cv), (8, len(X))
    coins = np.random.default_rng(0).random(sets) < 0.5
    chances = np.array([model.fit(X, y, nuisance=SITE).predict_proba(NEW.x) for y in coins])
    assert np.abs(chances - 0.5).mean() < 0.07


def test_three_tuned_classes_are_calibrated_on_new_rows():
    new, edges = rows(4000, seed=2), [0, 1.5]
    model = ShortedKernelRidgeClassifierCV(0.02, gammas=1 / 8)
    chances = model.fit(X, np.digitize(Y, edges), nuisance=SITE).predict_proba(new.x)
    happened = reference.one_hot(np.digitize(new.y, edges))
    assert model.within_budget_
    assert model.score(new.x, np.digitize(new.y, edges)) > 0.5
    for low in (0, 0.25, 0.5, 0.75):
        similar = (low <= chances) & (chances < low + 0.25)
        assert happened[similar].mean() == pytest.approx(chances[similar].mean(), abs=0.06)


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="only one class, 'no'"):
        ShortedKernelRidgeClassifier().fit(X, np.full(len(X), "no"), nuisance=SITE)
