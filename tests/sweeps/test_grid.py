import math
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from jshort._workarounds.batches import SMALL
from jshort.sweeps.folds import make_folds, make_splits
from tests import reference as ref

X, Y, Z, NEW = ref.table(n=200)
LABELS = np.where(Z[:, 0] > 0.7, "few", np.where(Z[:, 0] < -2.2, "too few", "many"))


def sweep(**changes):
    arguments = {"kernels": [kernels.RBF(1.0), kernels.RBF(3.0)], "x": X, "y": Y}
    arguments |= {"subspace": subspaces.groups(LABELS), "ridges": [0.01, 1.0]}
    return jshort.sweep(**arguments | changes)


@pytest.fixture(scope="module")
def grid():
    return sweep()


def levelled(grid, setting):
    """The held-out predictions, less the mean of the targets that each was trained on."""
    _, predictions = grid.held_out(setting)
    folds = grid.plan.folds
    for test, real in zip(folds.test, folds.real, strict=True):
        predictions[test[real]] -= np.delete(Y, test[real]).mean()
    return predictions


def test_the_front_is_what_no_setting_beats_and_the_best_has_the_least_loss_within_budget(grid):
    table = grid.table()
    points = table[["loss", "leakage"]].to_numpy()
    beaten = [((points <= p).all(1) & (points < p).any(1)).any() for p in points]
    assert table.pareto.tolist() == [not b for b in beaten]
    best = grid.best(max_leakage=0.1)
    within = (table.leakage <= 0.1) & (table.forecast <= 0.2) & (table.gap <= 2 * 0.1**0.5)
    row = table.loc[table[within].loss.idxmin()]
    assert (best.position[0], best.ridge, best.keep, best.loss) == tuple(
        row[["kernel", "ridge", "keep", "loss"]]
    )
    assert grid.best().loss == table.loss.min()


def test_the_refit_is_the_fit_at_that_setting(grid):
    best = grid.best(max_leakage=0.1)
    dense = ref.rbf(best.kernel.lengthscale)
    expected = ref.kept_ridge(dense, X, Y, ref.one_hot(LABELS), NEW, best.keep, best.ridge)
    assert_allclose(grid.refit(best).predict(NEW), expected, atol=1e-7)


def test_the_gap_is_the_worst_among_groups_large_enough_to_measure(grid):
    setting = grid[1, 1, 5]
    predictions = levelled(grid, setting)
    gaps = [
        predictions[g == LABELS].mean() - predictions[g != LABELS].mean() for g in ("few", "many")
    ]
    assert 0 < np.sum(LABELS == "too few") < 30
    assert_allclose(setting.gap, np.abs(gaps).max() / predictions.std())


def test_a_budget_that_nothing_meets_says_so():
    with pytest.raises(ValueError, match="no setting is within the budget"):
        sweep(keeps=np.linspace(0.9, 1, 11)).best(max_leakage=1e-3)


def test_a_budget_that_the_rows_leave_in_doubt_warns_and_gives_the_closest():
    grid = sweep(cross_fit=True)
    with pytest.warns(UserWarning, match="on the evidence of these rows. Took the closest"):
        best = grid.best(max_leakage=0.01)
    assert best.leakage < 0.06 and best.loss < grid.constant.loss


def test_the_constant_is_best_when_nothing_beats_it():
    y = np.random.default_rng(5).normal(size=200)
    grid = sweep(y=y)
    best, (rows, held_out) = grid.best(0.01), grid.held_out(grid.constant)
    assert best == grid.constant and best.loss == pytest.approx(np.mean((held_out - y[rows]) ** 2))
    assert_allclose(grid.refit(best).predict(NEW), y.mean())


def test_a_far_prediction_does_not_hide_the_leak():
    x = X.copy()
    x[0, 1] = 1e5
    clean, far = (sweep(kernels=kernels.Linear(), x=rows).leakage[0, 1, -1] for rows in (X, x))
    assert far > clean / 2 > 0.05


def test_copies_of_a_row_are_never_on_both_sides_of_a_split():
    copied = np.arange(200) % 50
    y = np.random.default_rng(0).normal(size=50)[copied]
    for cv in 5, "loo":
        grid = sweep(x=X[copied], y=y, subspace=subspaces.groups(LABELS[copied]), cv=cv)
        assert grid.loss.min() > 0.8 * y.var() and len(grid.held_out(grid[0, 0, 0])[0]) == 50


def test_a_nuisance_that_is_the_target_leaves_nothing_to_leak():
    grid = jshort.sweep(
        kernels.Linear(), X, Y - Y.mean(), subspaces.covariates(Y), 1.0, 0.0, intercept=False
    )
    assert np.isfinite(grid.loss).all() and grid.leakage.max() < 0.05


def test_folds_are_shuffled_even_and_keep_subjects_together():
    folds = make_folds(make_splits(5, 103, None), 103, 103)
    assert sorted(folds.test[folds.real]) == list(range(103))
    assert set(folds.real.sum(1)) == {20, 21} and np.ptp(folds.test, axis=1).min() > 50
    subjects = np.arange(100) // 4
    folds = make_folds(make_splits(5, 100, subjects), 100, 100)
    for train, test in zip(folds.train, folds.test, strict=True):
        assert train.sum() == 80 and not set(subjects[train > 0]) & set(subjects[test])


@pytest.mark.parametrize("cv", [5, "loo"])
def test_cross_fitting_removes_the_leak_that_shorting_leaves_on_new_rows(cv):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4400, 6))
    z = x[:, 0] + rng.normal(size=4400)
    y = 2 * x[:, 0] + x[:, 1]
    data = kernels.RBF(1.5), x[:400], y[:400], subspaces.covariates(z[:400])
    leaks = []
    for cross_fit in (False, True):
        grid = jshort.sweep(*data, 0.1, [0.0, 1.0], cv, cross_fit=cross_fit)
        leaks.append(
            [
                grid.leakage[0, 0, 0],
                jshort.leakage(grid.refit(grid[0, 0, 0]).predict(x[400:]), z[400:]),
            ]
        )
    plain = jshort.fit(*data, keep=1.0, ridge=0.1).predict(x[400:410])
    assert_allclose(grid.refit(grid[0, 0, 1]).predict(x[400:410]), plain, atol=1e-8)
    assert max(leaks[1]) < 0.005 and min(leaks[0]) > 0.01


def test_the_cross_fitted_model_is_the_damped_solution_for_held_out_covariance():
    cv = [(np.flatnonzero(np.arange(200) % 4 != f), np.arange(f, 200, 4)) for f in range(4)]
    z, dense = np.linalg.qr(Z - Z.mean(0))[0], ref.rbf(1.0)
    shorted, fitted = np.zeros(200), np.zeros((200, 2))
    for a, b in cv:
        shorted[b] = ref.shorted_ridge(dense, X[a], Y[a], Z[a], X[b]) - Y[a].mean()
        fitted[b] = ref.ridge(dense, X[a], z[a], X[b], 1.0) - z[a].mean(axis=0)
    w, v = np.linalg.eigh((z.T @ fitted + fitted.T @ z) / 2)
    nu = v @ (w / (w**2 + 0.01) * (v.T @ z.T @ shorted))
    expected = ref.shorted_ridge(dense, X, Y, Z, NEW) - ref.ridge(dense, X, z @ nu, NEW, 1.0)
    grid = jshort.sweep(
        kernels.RBF(1.0), X, Y, subspaces.covariates(Z), 1.0, 0.0, cv, cross_fit=True
    )
    assert_allclose(grid.refit(grid.best()).predict(NEW), expected, atol=1e-7)


@pytest.mark.parametrize("cv", [5, "loo"])
def test_a_mesh_of_several_devices_gives_the_same_grid(cv):
    assert jax.device_count() > 1 or jax.default_backend() != "cpu"
    whole, mesh = sweep(cv=cv), jax.make_mesh((jax.device_count(),), ("any",))
    with jax.set_mesh(mesh):
        sharded = sweep(cv=cv, mesh=mesh)
    assert_allclose(sharded.loss, whole.loss, rtol=1e-7)
    assert_allclose(sharded.leakage, whole.leakage, atol=1e-7)
    assert_allclose(*(grid.refit(grid.best()).predict(NEW) for grid in (sharded, whole)))


@pytest.mark.parametrize("cv", [5, "loo"])
def test_a_ridge_too_small_for_the_precision_is_named(cv, float32):
    with pytest.raises(jshort.NumericalError, match=r"ridge=1e-07.*float32"):
        sweep(kernels=kernels.RBF(30.0), ridges=[1e-7, 1.0], cv=cv)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cv": "loo", "subspace": subspaces.principal(2)}, "closed form only for covariates"),
        ({"cv": "loo", "groups": np.arange(200) // 4}, "would split the rows of a subject"),
        ({"cv": 1}, "cv must be a whole number, at least 2"),
        ({"cv": 5, "groups": LABELS}, "cannot make 5 folds from 3 subjects"),
        ({"cv": [([0, 1], [1, 2])]}, "split 0 of cv has a row in both"),
        ({"cv": [([0, 1], [200])]}, "cv must hold indices"),
        ({"ridges": [1.0, 0.0]}, "ridges must be positive"),
        ({"keeps": []}, "keeps is empty"),
        ({"keeps": [0.0], "cores": np.zeros((1, 3, 3))}, "keeps or cores, not both"),
        ({"cores": np.zeros((1, 2, 2))}, "cores must be 3×3"),
        ({"cores": [2 * np.eye(3)]}, r"cores\[0\] must satisfy"),
        ({"nuisance": np.arange(200) % 3}, "nuisance holds integers"),
        ({"subspace": None, "cross_fit": True}, "cross_fit needs a nuisance"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        sweep(**changes)


def test_a_gap_budget_needs_a_group_large_enough_to_measure():
    grid = sweep(subspace=subspaces.covariates(Z))
    assert grid.gap is None
    with pytest.raises(ValueError, match="no group has the 30 rows"):
        grid.best(max_gap=0.2)


@pytest.mark.parametrize("cv", [5, "loo"])
def test_the_folds_means_do_not_hide_the_leak_of_a_nearly_constant_model(cv):
    grid = sweep(ridges=[1e3, 1e4], keeps=np.ones(11), cv=cv)
    leak = jshort.leakage(grid.refit(grid[1, 1, 0]).predict(X), LABELS)
    expected = ref.expected_leakage(levelled(grid, grid[1, 1, 0]), ref.one_hot(LABELS), 1)
    assert_allclose(grid.leakage[1, 1, 0], expected, rtol=1e-6)
    assert 0.8 * leak < grid.leakage[1, 1, 0] < grid.forecast[1, 1, 0]
    with pytest.raises(ValueError, match="no setting is within the budget"):
        grid.best(max_leakage=0.05)


def test_a_grid_keeps_its_own_copy_of_the_rows():
    y = Y.copy()
    grid = sweep(y=y)
    expected = grid.refit(grid.best()).predict(NEW)
    y *= 2
    assert_allclose(grid.refit(grid.best()).predict(NEW), expected)


@pytest.mark.parametrize(
    ("kernel", "cv"), [(kernels.RBF(6.0), 5), (kernels.RBF(6.0), "loo"), (kernels.Linear(), 5)]
)
def test_many_groups_do_not_hand_lapack_a_batch_that_can_hang(kernel, cv):
    """See `jshort.operators.lapack`. A hang would stop the suite, so this reads the program."""
    x, y, _, _ = ref.table(n=400, d=60)
    subspace = subspaces.groups(np.arange(400) % 28)
    program = jax.jit(lambda y: jshort.sweep(kernel, x, y, subspace, cv=cv, cross_fit=True).loss)
    text = program.lower(y).as_text()
    batches = re.findall(r"@lapack\w+.* : \(tensor<((?:\d+x)+)(\d+)x(\d+)xf64", text)
    assert "@lapack" in text or jax.default_backend() != "cpu"
    for batch, rows, columns in batches:
        count = math.prod(map(int, batch.split("x")[:-1]))
        assert count == 1 or count * int(rows) * int(columns) ** 2 <= SMALL


def test_testing_the_same_rows_again_is_no_more_evidence():
    splits = make_splits(5, 200)
    once, twice = (sweep(cv=cv).forecast for cv in (splits, splits + splits))
    assert_allclose(twice, once, rtol=0.2)
