import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref

pytestmark = pytest.mark.usefixtures("optimised")

X, Y, Z, NEW = ref.table()
both_spaces = pytest.mark.parametrize(
    "kernel", [kernels.RBF(1.5), kernels.Linear()], ids=["dual", "primal"]
)
both_precisions = pytest.mark.parametrize(
    ("dtype", "atol"), [(np.float64, 1e-9), (np.float32, 2e-4)]
)


def predict(kernel, subspace, x=X, y=Y, new=NEW, dtype=np.float64, **options):
    return jshort.fit(kernel, x.astype(dtype), y.astype(dtype), subspace, **options).predict(new)


@both_spaces
@both_precisions
def test_the_units_and_origin_of_the_target_carry_through(kernel, dtype, atol):
    subspace = subspaces.covariates(Z)
    expected = predict(kernel, subspace)
    for unit in (1e-12, 1e12):
        moved = predict(kernel, subspace, y=unit * (Y + 100), dtype=dtype)
        assert_allclose(np.asarray(moved, float) / unit - 100, expected, atol=atol)


@pytest.mark.parametrize("d", [4, 90])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_and_origin_of_the_features_change_nothing(d, unit):
    x, y, z, new = ref.table(d=d)
    subspace, moved = subspaces.covariates(z), {"x": unit * (x + 1e5), "new": unit * (new + 1e5)}
    linear = predict(kernels.Linear(), subspace, y=y, ridge=unit**2, **moved)
    assert_allclose(linear, predict(kernels.Linear(), subspace, x, y, new), atol=1e-8)
    rbf = predict(kernels.RBF(unit * d**0.5), subspace, y=y, **moved)
    assert_allclose(rbf, predict(kernels.RBF(d**0.5), subspace, x, y, new), atol=1e-8)


def test_features_in_very_different_units_still_lose_the_whole_nuisance_in_float32():
    x = X * [3e3, 1, 1, 1]
    fitted = predict(kernels.Linear(), subspaces.covariates(Z), x, new=x, dtype=np.float32)
    assert np.abs(np.corrcoef(fitted, Z.T)[0, 1:]).max() < 2e-3


@pytest.mark.parametrize("d", [4, 90])
@both_precisions
def test_features_without_the_nuisance_lose_nothing(d, dtype, atol):
    x, y, z, new = ref.table(d=d)
    clean = ref.standardised(x, given=z) * 8
    shorted = predict(kernels.Linear(), subspaces.covariates(z), clean, y, new, dtype)
    assert_allclose(shorted, predict(kernels.Linear(), None, clean, y, new), atol=atol)


@both_spaces
def test_degenerate_problems_give_finite_fits(kernel):
    lone = subspaces.groups(["a"] + ["b", "c"] * 29 + ["b"], levels=["a", "b", "c", "absent"])
    assert np.isfinite(predict(kernel, lone)).all()
    assert np.isfinite(predict(kernel, subspaces.covariates(Z), X[:, 0], new=NEW[:, 0])).all()
    assert_allclose(predict(kernel, subspaces.covariates(Y)), Y.mean(), atol=1e-9)
    assert_allclose(predict(kernel, subspaces.covariates(Z[:1]), X[:1], Y[:1]), Y[0], atol=1e-9)


@pytest.mark.parametrize("ridge", [1e-8, 1e-6, 1e-5])
def test_a_failed_factorisation_names_the_ridge_and_the_precision(ridge, float32):
    with pytest.raises(jshort.NumericalError, match=r"ridge=1e-0\d.*float32"):
        jshort.fit(kernels.RBF(1.0), np.zeros((60, 2)), Y, subspaces.covariates(Z), ridge=ridge)


def test_under_a_transform_a_failure_is_nan_and_not_ok():
    def fit(ridge, keep):
        return jshort.fit(kernels.RBF(1.0), X, Y, subspaces.covariates(Z), keep, ridge)

    models = jax.vmap(fit)(jnp.array([1.0, -1e-6, 1.0]), jnp.array([0.0, 0.0, 1.5]))
    assert models.ok.tolist() == [True, False, False]
    failed = np.isnan(jax.vmap(lambda model: model.predict(NEW))(models))
    assert failed[1:].all() and not failed[0].any()


def with_nan(array, index):
    array = array.copy()
    array[index] = np.nan
    return array


def fit(**changes):
    arguments = {"kernel": kernels.RBF(1.0), "x": X, "y": Y, "subspace": subspaces.covariates(Z)}
    return jshort.fit(**arguments | changes)


BAD = {
    "x contains NaN in row 7, column 2": lambda: fit(x=with_nan(X, (7, 2))),
    "y contains NaN in row 3": lambda: fit(y=with_nan(Y, 3)),
    "x contains an infinite value in row 0": lambda: fit().predict(np.full((1, 4), np.inf)),
    "x has 60 rows, but y has 59": lambda: fit(y=Y[1:]),
    "x has 60 rows, but the subspace's z has 59": lambda: fit(subspace=subspaces.covariates(Z[1:])),
    "not finite for row 1 of x": lambda: fit(kernel=kernels.FeatureMap(jnp.log), x=X**2).predict(
        [[1.0] * 4, [-1.0] * 4]
    ),
    "x has no rows": lambda: fit(x=X[:0], y=Y[:0]),
    "x must be an array of numbers": lambda: fit(x=[["a"]] * 60),
    "ridge must be positive, got 0": lambda: fit(ridge=0),
    "keep must lie in": lambda: fit(keep=1.1),
    "lengthscale must be positive": lambda: fit(kernel=kernels.RBF(-1.0)),
    "lengthscale has 3 entries for 4 features": lambda: fit(kernel=kernels.RBF(np.ones(3))),
    "kernel must be a kernel": lambda: fit(kernel="rbf"),
    "subspace must come from": lambda: fit(subspace=Z),
    "needs explicit features": lambda: fit(subspace=subspaces.directions(np.ones(4))),
    "training rows had shape": lambda: fit().predict(NEW[:, :3]),
    "sample_weight must be 0 or more": lambda: fit(sample_weight=-np.ones(60)),
    "core must satisfy 0 ≤ A ≤ I, but has the eigenvalue 2": lambda: jshort.prepare(
        kernels.RBF(1.0), X, Y, subspaces.covariates(Z)
    ).solve(2 * np.eye(2)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()


def test_a_direction_too_faint_for_float32_is_an_error_not_a_leak(float32):
    labels = np.arange(60) % 3
    x = (X[:, :3] + 2 * np.eye(3)[labels]) * [1, 1, 1e5]
    with pytest.raises(jshort.NumericalError, match="too faint"):
        jshort.fit(kernels.Linear(), x, x[:, 0] - x[:, 1], subspaces.groups(labels))


def test_features_that_float32_would_round_away_are_refused(float32):
    with pytest.raises(ValueError, match="column 0 of x is too far from zero for float32"):
        jshort.fit(kernels.RBF(60.0), 1.7e9 + 60 * X, Y, None)


def test_each_column_and_the_target_are_judged_by_their_own_spread(float32):
    with pytest.raises(ValueError, match="column 1 of x is too far from zero"):
        jshort.fit(kernels.Linear(), X * [1e6, 1, 1, 1] + [0, 1e8, 0, 0], Y, None)
    with pytest.raises(ValueError, match="column 0 of y is too far from zero"):
        jshort.fit(kernels.Linear(), X, Y + 1e7, None)
    assert_allclose(jshort.leakage(Y + 1e7, Z), ref.adjusted_r2(Y, Z), atol=1e-5)


def test_what_was_made_in_float64_stays_so_outside_its_scope():
    data = kernels.RBF(1.5), X, Y, subspaces.covariates(Z)
    problem, grid = jshort.prepare(*data, 1e-6), jshort.sweep(*data, 1e-6, 0.0)
    statistics = jshort.summarize(kernels.Linear(), jshort.Batches(*data[1:]))
    with jax.enable_x64(False):
        dual = [problem.keep(0), grid.refit(grid.best()), problem.keep_path([0]).model(1)]
        predictions = [np.asarray(model.predict(NEW)) for model in dual]
        primal = np.asarray((statistics + statistics).prepare(2.0).keep(0).predict(NEW))
    assert_allclose(
        predictions, [ref.shorted_ridge(ref.rbf(1.5), X, Y, Z, NEW, lam=1e-6)] * 3, atol=1e-7
    )
    assert_allclose(primal, ref.shorted_ridge(ref.linear, X, Y, Z, NEW), atol=1e-10)


@pytest.mark.parametrize(("features", "refused"), [(8, False), (2, True)])
def test_below_its_range_float32_is_still_right_or_is_refused(features, refused, float32):
    """With eight features the Gram matrix needs no ridge, but the shorting divides by it."""
    x, y, z, new = ref.table(200, features)
    labels, lengthscale = np.argsort(np.argsort(z[:, 0])) // 20, features**0.5
    arguments = kernels.RBF(lengthscale), x, y, subspaces.groups(labels), 0, 1e-6
    if refused:
        with pytest.raises(jshort.NumericalError, match="ridge=1e-06 in float32"):
            jshort.fit(*arguments)
    else:
        z = ref.one_hot(labels)
        expected = ref.shorted_ridge(ref.rbf(lengthscale), x, y, z, new, lam=1e-6)
        assert_allclose(jshort.fit(*arguments).predict(new), expected, atol=0.01 * y.std())


def test_a_float64_model_stays_right_through_pickle_and_under_a_float32_jit():
    x, y, _, new = ref.table()
    model, new = jshort.fit(kernels.RBF(5.0), x, y, None, ridge=1e-7), new.astype(np.float32)
    expected = ref.ridge(ref.rbf(5.0), x, y, new.astype(float), 1e-7)
    with jax.enable_x64(False):
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(new), expected, atol=1e-5)
        assert_allclose(jax.jit(model.predict)(new), expected, atol=1e-5)


def test_healthy_calls_pass_under_jaxs_strictest_settings():
    x, y, z, _ = ref.table(d=20)
    data = kernels.RBF(5.0), x, y, subspaces.covariates(z)
    with jax.debug_nans(True), jax.numpy_dtype_promotion("strict"):
        result = jshort.learn(*data, (x, y), steps=3, optimizer=optax.MultiSteps(optax.adam(1), 2))
        grid = jshort.sweep(*data, ridges=1.0, keeps=1.0, cv=2)
    assert np.isfinite([*result.losses, grid.loss.item()]).all()
