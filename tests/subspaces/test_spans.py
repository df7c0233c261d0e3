"""Each kind of subspace removes what a dense computation says that it should."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref
from tests.ridge.test_fit import every_space


@every_space
def test_a_sum_of_every_kind_matches_the_dense_solve(kernel, dense, d):
    x, y, z, new = ref.table(d=d)
    moved = new + np.outer(np.linspace(0.5, 1, 15), np.eye(d)[2])
    subspace = (
        subspaces.covariates(z[:, 0]) + subspaces.pairs(new, moved, 1) + subspaces.principal(1)
    )
    principal = np.linalg.eigh(dense(x, x))[1][:, -1:]
    spans = (
        (x, ref.standardised(z[:, 0])),
        ref.pair_directions(dense, new, moved, 1),
        (x, principal),
    )
    expected = ref.ridge(ref.shorted_kernel(dense, *ref.joined(*spans), 0.0), x, y, new, 0.3)
    assert_allclose(jshort.fit(kernel, x, y, subspace, ridge=0.3).predict(new), expected, atol=1e-8)


@pytest.mark.parametrize("d", [4, 90])
def test_directions_are_projected_out_of_explicit_features(d):
    x, y, _, new = ref.table(d=d)
    vectors = np.random.default_rng(0).normal(size=(d, 2)) * [1e6, 1e-6]
    q = np.linalg.qr(vectors)[0]
    model = jshort.fit(kernels.Linear(), x, y, subspaces.directions(vectors))
    expected = ref.ridge(lambda a, b: a @ (np.eye(d) - q @ q.T) @ b.T, x, y, new, 1.0)
    assert_allclose(model.predict(new), expected, atol=1e-8)
    assert_allclose(new @ np.array(model.weights) + model.intercept, expected, atol=1e-8)


def test_a_polynomial_kernel_on_covariates_adds_their_squares():
    x, y, z, new = ref.table()
    age = 45 + 9 * z[:, 0]
    subspace = subspaces.covariates(age, kernel=kernels.Polynomial(2))
    expected = ref.shorted_ridge(ref.rbf(1.5), x, y, np.column_stack([z[:, 0], z[:, 0] ** 2]), new)
    assert_allclose(jshort.fit(kernels.RBF(1.5), x, y, subspace).predict(new), expected, atol=1e-7)


def test_an_rbf_kernel_on_covariates_sees_a_curve_and_adds_nothing_to_a_flag():
    z = np.random.default_rng(0).normal(size=1000)
    assert jshort.leakage(np.cos(2 * z), z) < 0.02
    assert jshort.leakage(np.cos(2 * z), subspaces.covariates(z, kernel=kernels.RBF(1.0))) > 0.98
    assert subspaces.covariates(1.0 * (z > 0), kernel=kernels.RBF(1.0)).size == 1


def test_curves_from_two_calls_are_not_mixed():
    x, y, z, _ = ref.table()
    batches = [
        (x[rows], y[rows], subspaces.covariates(z[rows, 0], kernel=kernels.Polynomial(2)))
        for rows in (slice(30), slice(30, None))
    ]
    with pytest.raises(ValueError, match="with the curves"):
        jshort.summarize(kernels.Linear(), batches)
