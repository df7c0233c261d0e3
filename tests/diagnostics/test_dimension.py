import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from tests import reference as ref

X = ref.table(n=20)[0]
GRAM = ref.rbf(1.5)(X, X)


def smoother(gram, ridge):
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), gram)


@pytest.mark.parametrize("gram", [GRAM, X @ X.T, 0 * GRAM], ids=["full rank", "singular", "zero"])
def test_both_traces_match_the_dense_smoother_for_each_ridge(gram):
    ridges = np.array([1e-3, 0.5, 100])
    s = np.array([smoother(gram, ridge) for ridge in ridges])
    trace, squares = np.einsum("nii->n", s), np.sum(s**2, axis=(1, 2))
    assert_allclose(jshort.effective_dimension(gram, ridges), trace)
    assert_allclose(jshort.effective_dimension(gram, 0.5), trace[1])
    assert_allclose(jshort.variance_bound(gram, ridges, 3.0), np.array([squares, trace]) * 3 / 20)


@pytest.mark.parametrize("gram", [GRAM, np.eye(20)], ids=["distinct", "tied"])
def test_the_gradient_is_the_closed_form(gram):
    inverse = np.linalg.inv(gram + 0.5 * np.eye(20))
    by_gram, by_ridge = jax.grad(jshort.effective_dimension, (0, 1))(gram, 0.5)
    assert_allclose(by_gram, 0.5 * inverse @ inverse, atol=1e-10)
    assert_allclose(by_ridge, -np.trace(gram @ inverse @ inverse))


BAD = {
    "gram must be 4×4": (X, 1.0, 1.0),
    "gram must be symmetric and positive": (GRAM - np.eye(20), 1.0, 1.0),
    "gram must be symmetric": (np.triu(GRAM), 1.0, 1.0),
    "gram contains NaN": (GRAM * np.nan, 1.0, 1.0),
    "ridge must be positive": (GRAM, 0.0, 1.0),
    "noise_variance must be 0 or more": (GRAM, 1.0, -1.0),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        jshort.variance_bound(*BAD[message])


def test_a_ridge_below_the_rounding_error_is_refused():
    with pytest.raises(jshort.NumericalError, match="below the rounding error"):
        jshort.effective_dimension(X @ X.T, 1e-18)
