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
