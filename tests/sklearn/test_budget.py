"""What a tuned estimator claims, against many new rows, on tables with the flaws of real ones."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import jshort
from jshort import kernels, subspaces
from jshort.sklearn import (
    BudgetWarning,
    ShortedKernelRidge,
    ShortedKernelRidgeClassifier,
    ShortedKernelRidgeClassifierCV,
    ShortedKernelRidgeCV,
)
from tests import reference as ref
from tests.sklearn.tables import rows

(X, Y, SITE), NEW = rows(500), rows(20_000, seed=2)
pytestmark = pytest.mark.filterwarnings("ignore::jshort.sklearn.BudgetWarning")


def tuned(**options):
    return ShortedKernelRidgeCV(**{"gammas": 1 / 8} | options)


def ages(x):
    return 45 + 8 * x[:, 0] + 4 * np.random.default_rng(len(x)).normal(size=len(x))


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def leak(model, z=NEW.site == "north", given=None):
    return ref.adjusted_r2(model.predict(NEW.x), z, given)


@pytest.mark.parametrize(("row", "typo"), [(7, 9999), (0, -1e300)])
def test_a_typo_in_the_nuisance_gives_the_model_without_its_row(row, typo):
    model = tuned().fit(X, Y, nuisance=changed(ages(X), row, typo))
    assert leak(model, ages(NEW.x)) < 0.02
    others = (np.delete(a, row, axis=0) for a in (X, Y, ages(X)))
    clean = tuned().fit(next(others), next(others), nuisance=next(others))
    assert_allclose(model.predict(X), clean.predict(X), atol=1e-6)
    assert model.far_rows_.tolist() == [row] and model.leakage_ == pytest.approx(clean.leakage_)


@pytest.mark.parametrize(("kernel", "typo"), [("linear", 999), ("rbf", 99999)])
def test_a_typo_in_a_feature_costs_neither_the_budget_nor_the_fit(kernel, typo):
    model = tuned(kernel=kernel, gammas=None).fit(changed(X, (7, 0), typo), Y, nuisance=SITE)
    assert model.within_budget_ and leak(model) < 0.02 and model.score(NEW.x, NEW.y) > 0.4


def test_a_typo_in_the_target_does_not_either():
    model = tuned().fit(X, changed(Y, 7, 9999), nuisance=SITE)
    assert leak(model) < 0.02 and model.score(NEW.x, NEW.y) > 0.4


def test_a_code_that_recurs_is_fenced_and_a_true_extreme_is_not():
    far = changed(X, (slice(5), 2), 1000.0)
    coded = tuned(kernel="linear").fit(far, Y, nuisance=SITE)
    assert np.abs(coded.predict(far)).max() < 10
    y = Y + far[:, 2] - X[:, 2]
    extreme = tuned(kernel="linear").fit(far, y, nuisance=SITE)
    assert_allclose(extreme.predict(far[:5]), y[:5], rtol=0.15)


def test_a_long_tail_a_rare_flag_and_a_small_group_that_lies_apart_are_not_far():
    x = np.column_stack([X[:, 0], np.exp(X[:, 1]), np.arange(500) < 2, X[:, 3]])
    site = changed(SITE, slice(10, 15), "isle")
    model = ShortedKernelRidge(robust=True).fit(
        changed(x, (slice(10, 15), 3), 50), Y, nuisance=site
    )
    assert model.far_rows_.tolist() == []


def three_sites(n, seed):
    rng = np.random.default_rng(seed)
    site, x = rng.integers(3, size=n), rng.normal(size=(n, 4))
    x[:, 0] += 1.5 * (site == 0)
    return x, x[:, 0] + np.sin(x[:, 3]) + rng.normal(size=n), site.astype(str)


def test_no_fit_is_worse_than_the_mean():
    x_new, y_new, _ = three_sites(4000, 99)
    for seed in range(40):
        x, y, site = three_sites(200, seed)
        errors = ShortedKernelRidgeCV().fit(x, y, nuisance=site).predict(x_new) - y_new
        assert np.mean(errors**2) < 1.1 * np.mean((y.mean() - y_new) ** 2)


@pytest.mark.parametrize("cv", [5, KFold(4)])
def test_copies_of_a_row_are_no_more_evidence(cv):
    copied = np.arange(500) % 125
    model = tuned(cv=cv).fit(X[copied], Y[copied], nuisance=SITE[copied])
    alone = tuned().fit(X[:125], Y[:125], nuisance=SITE[:125])
    assert not model.within_budget_ and model.leakage_ > 0.005
    assert model.loss_ == pytest.approx(alone.loss_, rel=0.2)


def test_rows_that_are_alike_by_chance_are_not_copies():
    model = tuned().fit(1.0 * (X > 0.5), 1.0 * (Y > 1), nuisance=SITE)
    assert model.within_budget_ and model.cost_[1] > 0.1


def test_many_small_sites_get_a_figure_that_new_rows_bear_out():
    rng = np.random.default_rng(0)
    shares, effects = rng.dirichlet(np.full(22, 2.0)), rng.normal(size=(22, 5))

    def draw(n):
        site = rng.choice(22, n, p=shares)
        x = rng.normal(size=(n, 4)) + effects[site, :4]
        return x, x[:, 0] + x[:, 1] + 1.5 * effects[site, 4] + rng.normal(size=n), site.astype(str)

    (x, y, site), (x_new, y_new, site_new) = draw(500), draw(20_000)
    with pytest.warns(BudgetWarning, match="on the evidence of these rows"):
        model = tuned().fit(x, y, nuisance=site, given=y)
    found = ref.adjusted_r2(model.predict(x_new), ref.one_hot(site_new), y_new)
    assert not model.within_budget_ and found / 2 < model.leakage_ < 2 * found


def test_more_sites_than_features_still_leave_the_features_that_they_do_not_move():
    site = np.arange(500) % 10
    x = X + np.outer(site - 4.5, [0, 0, 0, 0.5])
    y, options = x[:, 2] + x[:, 3], {"kernel": "linear", "max_leakage": 0.05}
    model = tuned(**options).fit(x, y, nuisance=site.astype(str))
    slopes = model.model_.weights
    assert model.within_budget_ and slopes[2] > 0.5 and abs(slopes[3]) < slopes[2] / 3


def test_best_params_rebuild_the_model():
    z = changed(ages(X), 7, 9999)
    model = tuned().fit(X, Y + X[:, 0] ** 2, nuisance=z)
    again = ShortedKernelRidge(**model.best_params_).fit(X, Y + X[:, 0] ** 2, nuisance=z)
    assert model.nuisance_kernel_ is not None
    assert_allclose(again.predict(NEW.x[:99]), model.predict(NEW.x[:99]), atol=1e-6)


def test_best_params_rebuild_a_classifier():
    model = ShortedKernelRidgeClassifierCV(gammas=1 / 8).fit(X, Y > 1, nuisance=SITE)
    again = ShortedKernelRidgeClassifier(**model.best_params_).fit(X, Y > 1, nuisance=SITE)
    assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_a_budget_that_every_setting_plainly_breaks_gives_the_constant():
    with pytest.warns(BudgetWarning, match="Took the constant"):
        model = tuned(keeps=np.linspace(0.8, 1, 101)).fit(X, Y, nuisance=SITE)
    assert model.within_budget_ and model.leakage_ == 0
    for each in model, ShortedKernelRidge(**model.best_params_).fit(X, Y, nuisance=SITE):
        assert_allclose(each.predict(X), Y.mean())


@pytest.mark.parametrize("cross_fit", [False, True])
def test_a_grid_and_an_estimator_choose_alike(cross_fit):
    alphas, keeps = np.logspace(-2, 1, 4), np.linspace(0, 1, 21)
    model = tuned(alphas=alphas, keeps=keeps, cross_fit=cross_fit).fit(X, Y, nuisance=SITE)
    with jax.enable_x64(True):
        data = kernels.RBF(2.0), X, Y, subspaces.groups(SITE)
        best = jshort.sweep(*data, alphas, keeps, cross_fit=cross_fit).best(0.01)
    assert (best.ridge, best.keep) == (model.alpha_, model.keep_)
    assert best.leakage == pytest.approx(model.leakage_)


def test_the_scale_of_the_weights_changes_nothing():
    model = ShortedKernelRidgeClassifierCV(gammas=1 / 8)
    whole, faint = (
        model.fit(X, Y > 1, np.full(500, w), nuisance=SITE).predict_proba(X) for w in (1, 1 / 500)
    )
    assert_allclose(faint, whole, atol=1e-6)


@pytest.mark.parametrize("kind", [ShortedKernelRidgeClassifier, ShortedKernelRidgeClassifierCV])
def test_folds_that_each_hold_a_class_are_refused(kind):
    order = np.argsort(X[:, 1])
    with pytest.raises(ValueError, match="Are the rows sorted by class"):
        kind(cv=KFold(3)).fit(X[order], np.arange(500) * 3 // 500, nuisance=SITE)


def test_a_nuisance_that_acts_through_its_square_is_removed_and_a_straight_one_is_left_at_that():
    z, z_new = (np.random.default_rng(len(x)).normal(size=len(x)) for x in (X, NEW.x))
    x, x_new = (a + np.outer(b**2, [0, 0, 0, 1]) for a, b in ((X, z), (NEW.x, z_new)))
    leaks = [
        ref.adjusted_r2(model.fit(x, Y + x[:, 3], nuisance=z).predict(x_new), z_new**2)
        for model in (tuned(), tuned(nuisance_kernel=None))
    ]
    assert leaks[0] < 0.02 and leaks[1] > 0.2
    assert tuned().fit(X, Y, nuisance=ages(X)).nuisance_kernel_ is None


def test_a_given_that_determines_the_nuisance_is_named_by_the_fit_and_by_the_audit():
    with pytest.warns(BudgetWarning, match="nothing can be removed or measured"):
        model = tuned().fit(X, Y, nuisance=SITE, given=SITE == "north")
    found = model.audit(X, Y, SITE, given=SITE == "north")
    assert not model.within_budget_ and found.verdict == "inconclusive"
    assert "nothing can be removed or measured" in found.reason and found.interval == (0, 1)
    assert "no group has" not in str(found)
    with pytest.raises(ValueError, match="fitted with given=, so pass given="):
        model.audit(X, Y, SITE)


def test_the_audit_says_what_removal_cost_and_what_to_preserve():
    y, new = Y + 6 * (SITE == "north"), rows(500, seed=3)
    x, x_new = (r + np.outer(s == "north", [0, 0, 0, 6]) for r, s in ((X, SITE), (new.x, new.site)))
    found = (
        tuned().fit(x, y, nuisance=SITE).audit(x_new, new.y + 6 * (new.site == "north"), new.site)
    )
    assert found.cost[0] > 0.9 and found.cost[1] == pytest.approx(
        found.preserved["target"], abs=0.1
    )
    assert "The cost of removal" in str(found) and "pass given=y" in str(found)


def test_codes_in_many_rows_of_the_nuisance_switch_off_neither_removal_nor_the_audit():
    coded = changed(changed(ages(X), slice(12), -999), slice(12, 24), 9999)
    assert leak(tuned().fit(X, Y, nuisance=coded), ages(NEW.x)) < 0.03
    assert ShortedKernelRidge(keep=1).fit(X, Y).audit(X, nuisance=coded).verdict == "over budget"


def test_codes_in_many_rows_of_the_target_are_left_out_beside_those_in_a_feature():
    x, y = changed(X, (slice(6), 0), -999), changed(Y, slice(6, 30), -999)
    model = tuned().fit(x, y, nuisance=SITE)
    assert model.far_rows_.tolist() == list(range(30)) and model.score(NEW.x, NEW.y) > 0.4


def test_far_targets_that_a_rare_flag_foretells_are_kept():
    x = changed(X, (slice(None), 3), np.arange(500) < 8)
    model = tuned(kernel="linear").fit(x, Y + 50 * x[:, 3], nuisance=SITE)
    assert model.far_rows_.tolist() == [] and model.predict(x[:8]).min() > 30
