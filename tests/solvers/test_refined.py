"""The default solver of a plain call in float64, on enough rows for its float32 factor to pay."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, solvers, subspaces
from jshort.solvers.refined import Refined
from jshort.solvers.tiles import tabulate
from tests import reference as ref

ROWS = 1003
X, Y, Z, NEW = ref.table(ROWS, 5)
NUISANCE = subspaces.covariates(Z)

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.usefixtures("optimised"),
]


def test_overlapping_tiles_give_the_whole_gram_matrix():
    _, matrix = tabulate(kernels.RBF(2.0) + kernels.Linear(), X)
    assert_allclose(matrix, ref.rbf(2.0)(X, X) + ref.linear(X, X), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("lengthscale", "ridge", "scale", "serves"),
    [
        (2.0, 0.5, 1.0, True),
        (2.0, 5e-4, 1.0, True),
        (0.05, 0.5, 1.0, True),  # most values underflow float32
        (2.0, 0.5, 1e40, False),  # they overflow it
        (8.0, 1e-5, 1e4, False),  # the ridge looks large enough, but not beside this kernel
        (8.0, 1e-5, 1.0, False),
    ],
)
def test_the_default_is_exact_whether_or_not_a_float32_factor_serves(
    lengthscale, ridge, scale, serves
):
    kernel = scale * kernels.RBF(lengthscale)
    arguments = kernel, X, Y, NUISANCE, 0.25, scale * ridge
    solver = Refined.of(kernel, X, None, scale * ridge)
    if serves:
        assert Refined.pays(kernel, ROWS, ridge, X.dtype) == (jax.default_backend() == "cpu")
        assert jshort.fit(*arguments, solver=solver).ok
    else:
        with pytest.raises(jshort.NumericalError):
            jshort.fit(*arguments, solver=solver)
    expected = ref.kept_ridge(ref.rbf(lengthscale), X, Y, Z, NEW, 0.25, ridge)
    assert_allclose(jshort.fit(*arguments).predict(NEW), expected, rtol=0, atol=1e-8)


def test_weights_count_rows_and_zero_drops_them():
    kernel, weights = kernels.RBF(2.0), np.arange(ROWS) % 3.0
    solver = Refined.of(kernel, X, weights, 0.5)
    model = jshort.fit(kernel, X, Y, NUISANCE, 0, 0.5, solver=solver, sample_weight=weights)
    x, y, z = (np.repeat(a, weights.astype(int), axis=0) for a in (X, Y, Z))
    expected = ref.shorted_ridge(ref.rbf(2.0), x, y, z, NEW, lam=0.5)
    assert_allclose(model.predict(NEW), expected, rtol=0, atol=1e-8)


def test_a_problem_does_not_hold_on_to_the_matrices():
    problem = jshort.prepare(kernels.RBF(2.0), X, Y, NUISANCE)
    assert max(np.size(leaf) for leaf in jax.tree.leaves(problem)) < 10 * ROWS


def test_too_many_rows_are_refused_before_any_is_allocated():
    x = np.zeros((solvers.Cholesky().max_rows + 1, 1))
    with pytest.raises(ValueError, match="past the limit"):
        jshort.fit(kernels.RBF(), x, x, None)
