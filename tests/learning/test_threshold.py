from functools import cache

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref

ROWS, RANK, RIDGE = 200, 4, 0.5  # enough rows that the directions are found by iteration
DENSE = ref.rbf(2.0)
X, Y, _, NEW = ref.table(n=ROWS)
VALUES, VECTORS = (a[..., ::-1] for a in np.linalg.eigh(DENSE(X, X)))


def prepare(x):
    return jshort.prepare(kernels.RBF(2.0), x, Y, subspaces.principal(RANK), RIDGE)


@cache
def problem():
    return prepare(X)


@cache
def dense_fits():
    """Predictions with 0 to RANK leading directions removed."""
    cores = (np.diag(np.arange(RANK) >= j) * 1.0 for j in range(RANK + 1))
    shorted = (ref.shorted_kernel(DENSE, X, VECTORS[:, :RANK], core) for core in cores)
    return np.array([ref.ridge(kernel, X, Y, NEW, RIDGE) for kernel in shorted])


def test_principal_directions_of_an_rbf_kernel_match_a_full_eigendecomposition():
    expected = DENSE(NEW, X) @ VECTORS[:, :RANK] / VALUES[:RANK] ** 0.5
    actual = np.array(problem().coordinates(NEW))
    assert_allclose(actual * np.sign(np.sum(actual * expected, axis=0)), expected, atol=1e-9)
    assert_allclose(problem().covariance(), np.diag(VALUES[:RANK] / ROWS), atol=1e-10)


def test_principal_directions_do_not_take_a_full_eigendecomposition():
    lines = str(jax.make_jaxpr(prepare)(X)).splitlines()
    decompositions = [line for line in lines if "= eigh[" in line]
    assert decompositions and not any(f"[{ROWS},{ROWS}]" in line for line in decompositions)


def test_greedy_shorting_of_an_rbf_kernel_removes_the_directions_in_order():
    path = problem().path(jshort.greedy(problem().covariance(), RANK).effects)
    assert_allclose(path.predict(NEW), dense_fits(), atol=1e-8)


@pytest.mark.parametrize("removed", range(RANK + 1))
def test_the_threshold_with_the_least_validation_loss_is_chosen(removed):
    y = dense_fits()[removed]
    chosen = jshort.choose_threshold(problem(), (NEW, y))
    assert_allclose(chosen.losses, np.mean((dense_fits() - y) ** 2, axis=1), atol=1e-9)
    assert_allclose(chosen.model.predict(NEW), y, atol=1e-8)
    assert chosen.threshold == np.array(chosen.thresholds)[removed]
    effect = jshort.spectral_projector(problem().covariance(), chosen.threshold)
    assert_allclose(effect, np.diag(np.arange(RANK) < removed), atol=1e-9)


def test_any_loss_can_choose():
    y = NEW[:, 0]
    chosen = jshort.choose_threshold(problem(), (NEW, y), lambda f, y: abs(f - y))
    assert_allclose(chosen.losses, np.abs(dense_fits() - y).mean(axis=1), atol=1e-8)


BAD = {
    r"validation must be a pair \(x, y\)": (NEW, None),
    "lengths differ": ((NEW, Y), None),
    "the rows of validation x have shape": ((NEW[:, :2], NEW[:, 0]), None),
    "validation y contains NaN": ((NEW, NEW[:, 0] * np.nan), None),
    "the validation targets have shape": ((NEW, NEW), None),
    "loss must be a function": ((NEW, NEW[:, 0]), "mse"),
    "the validation loss is NaN or infinite": ((NEW, NEW[:, 0] * 1e200), None),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        jshort.choose_threshold(problem(), *BAD[message])
