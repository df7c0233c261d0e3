import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold

from jshort.sklearn import BudgetWarning, ShortedKernelRidgeCV
from tests import reference
from tests.sklearn.tables import NEW, TRAIN, rows

X, Y, SITE = TRAIN
RBF = reference.rbf(2.0)
pytestmark = pytest.mark.filterwarnings("error::jshort.sklearn.BudgetWarning")


def tuned(max_leakage=0.01, **options):
    return ShortedKernelRidgeCV(max_leakage, gammas=1 / 8, **options)


def test_the_held_out_figures_are_those_of_dense_refits():
    z, given, cv = reference.one_hot(SITE), X[:, 3], KFold(5)
    model = tuned(cv=cv, cross_fit=False).fit(X, Y, nuisance=SITE, given=given)

    def dense(train, new):
        options = {"lam": model.alpha_, "given": given[train]}
        return reference.kept_ridge(RBF, X[train], Y[train], z[train], new, model.keep_, **options)

    held_out = np.concatenate([dense(train, X[test]) for train, test in cv.split(X)])
    assert model.loss_ == pytest.approx(np.mean((held_out - Y) ** 2))
    levelled = held_out - np.repeat([Y[train].mean() for train, _ in cv.split(X)], len(X) // 5)
    expected = reference.expected_leakage(levelled, z, model.keep_, given)
    assert model.leakage_ == pytest.approx(expected, abs=1e-7)
    assert_allclose(model.predict(NEW.x), dense(slice(None), NEW.x), atol=1e-7)


def test_a_looser_budget_buys_less_error_and_each_is_met():
    models = [tuned(budget).fit(X, Y, nuisance=SITE) for budget in (0.01, 0.1, None)]
    assert models[0].leakage_ <= 0.01 < models[1].leakage_ <= 0.1 < models[2].leakage_
    assert models[0].loss_ > models[1].loss_ > models[2].loss_
    assert models[2].loss_ == pd.DataFrame(models[2].cv_results_).loss.min()
    new = rows(4000, seed=2)
    predictions = models[0].predict(new.x)
    assert reference.adjusted_r2(predictions, new.site == "north") < 0.025
    assert np.mean((predictions - new.y) ** 2) < 0.6 * new.y.var()


def test_a_small_group_is_held_to_the_gap_of_two_equal_ones():
    x, y, site = rows(share=0.15, shift=3)
    model = tuned(0.09).fit(x, y, nuisance=site)
    results = pd.DataFrame(model.cv_results_)
    by_leakage_alone = results.loc[results[results.leakage <= 0.08].loss.idxmin()]
    assert model.gap_ <= 0.6 < by_leakage_alone.gap
    assert model.loss_ == results[results.gap <= 0.6].loss.min()


def test_a_budget_that_the_rows_leave_in_doubt_warns_and_fits_the_closest():
    with pytest.warns(BudgetWarning, match="no setting meets max_leakage=0.002") as caught:
        model = tuned(0.002).fit(X, Y, nuisance=SITE)
    assert caught[0].filename == __file__
    assert not model.within_budget_
    results = pd.DataFrame(model.cv_results_).query("loss < @Y.var()")
    used = np.max([results.leakage, results.forecast / 2, results.gap**2 / 4], axis=0)
    assert model.loss_ == results.loss[used <= 1.25 * used.min()].min()


def test_folds_that_split_a_subject_flatter_the_error():
    subject = np.arange(len(X)) // 4
    x, site, y = (
        X[subject] + 0.01 * X,
        SITE[subject],
        np.random.default_rng(0).normal(size=60)[subject],
    )

    def loss(groups, cv=5):
        return tuned(None, cv=cv).fit(x, y, nuisance=site, groups=groups).loss_

    assert loss(None) < 0.5 * y.var() < 0.9 * y.var() < loss(subject)
    assert loss(subject, GroupKFold(5)) > 0.9 * y.var()
    with pytest.raises(ValueError, match="subject in both"):
        loss(subject, list(KFold(5, shuffle=True, random_state=0).split(x)))


def test_rows_of_no_weight_play_no_part():
    weights = np.arange(len(X)) % 6 > 0
    clean, spoiled = (
        tuned().fit(X, y, weights, nuisance=SITE) for y in (Y, np.where(weights, Y, 50))
    )
    assert_allclose(spoiled.predict(NEW.x), clean.predict(NEW.x), atol=1e-6)


def test_the_default_widths_follow_the_units_of_the_features():
    plain, scaled = (ShortedKernelRidgeCV().fit(s * X + s, Y, nuisance=SITE) for s in (1, 1e3))
    assert scaled.gamma_ == pytest.approx(plain.gamma_ / 1e6)
    assert_allclose(scaled.predict(1e3 * NEW.x + 1e3), plain.predict(NEW.x + 1), atol=1e-6)


def test_a_target_that_is_only_the_nuisance_and_noise_does_not_leak_unseen():
    for seed in range(6):
        y = (SITE == "north") + np.random.default_rng(seed).normal(size=len(X))
        with warnings.catch_warnings(action="ignore", category=BudgetWarning):
            model = tuned().fit(X, y, nuisance=SITE)
        predictions = model.predict(NEW.x)
        assert (
            not np.ptp(predictions) or reference.adjusted_r2(predictions, NEW.site == "north") < 0.1
        )


def test_a_nuisance_that_is_the_target_leaves_a_constant_and_the_audit_says_so():
    with pytest.warns(BudgetWarning, match="Took the constant"):
        model = tuned().fit(X, Y, nuisance=Y)
    assert_allclose(model.predict(NEW.x), Y.mean())
    assert "Nothing is left" in str(model.audit(NEW.x, NEW.y, NEW.y))


def test_the_chosen_setting_refits_the_same_model():
    model = ShortedKernelRidgeCV().fit(X, Y, nuisance=SITE)
    chosen = {"alphas": model.alpha_, "gammas": model.gamma_, "keeps": model.keep_}
    again = ShortedKernelRidgeCV(**chosen).fit(X, Y, nuisance=SITE)
    assert_allclose(again.predict(X), model.predict(X), atol=1e-7)
