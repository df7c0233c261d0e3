import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.special
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import jshort
from jshort.operators import leading
from jshort.operators.leading import leading_eigenvectors
from jshort.operators.spectral import Spectrum, inverse_root
from tests import reference as ref

SPECTRA = {"distinct": [0.3, 1, 2, 5], "repeated": [1, 1, 3, 3], "identity": [4, 4, 4, 4]}
every_spectrum = pytest.mark.parametrize("values", SPECTRA.values(), ids=SPECTRA)


def matrix(values):
    return ref.with_spectrum(np.random.default_rng(0), np.array(values, float))


@every_spectrum
def test_the_root_is_scipys(values):
    assert_allclose(
        jshort.sqrtm_psd(matrix(values)), scipy.linalg.sqrtm(matrix(values)), atol=1e-12
    )


@every_spectrum
def test_the_root_has_first_and_second_derivatives_in_both_modes(values):
    check_grads(jax.jit(jshort.sqrtm_psd), (matrix(values),), order=2, eps=1e-5)


def test_the_gradient_of_the_trace_at_4i_is_a_quarter():
    gradient = jax.grad(lambda a: jnp.trace(jshort.sqrtm_psd(a)))(4 * jnp.eye(3))
    assert_allclose(gradient, np.eye(3) / 4, atol=1e-14)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-12), (np.float32, 2e-5)])
def test_the_root_of_a_singular_matrix_keeps_its_rank(dtype, atol):
    x = np.random.default_rng(0).normal(size=(3, 8)).astype(dtype)
    root = np.asarray(jshort.sqrtm_psd(x.T @ x))
    assert np.linalg.matrix_rank(root, tol=atol) == 3
    assert_allclose(root @ root, x.T @ x, atol=atol)


def test_derivatives_at_a_singular_matrix_are_finite_and_right_along_its_rank():
    x = np.random.default_rng(0).normal(size=(2, 4))
    check_grads(jax.jit(lambda x: jshort.sqrtm_psd(x.T @ x)), (x,), order=1)
    hessian = jax.jit(jax.hessian(lambda a: jshort.sqrtm_psd(a).sum()))
    assert np.isfinite(hessian(x.T @ x)).all() and np.isfinite(hessian(np.zeros((4, 4)))).all()


def test_the_inverse_root_has_two_derivatives_along_a_fixed_rank():
    def function(x):
        return inverse_root(x.T @ x, Spectrum.of(x.T @ x).cut())

    check_grads(jax.jit(function), (np.eye(2, 4),), order=2, modes=["rev"], eps=1e-5)


@pytest.mark.parametrize("a", [np.diag([1.0, -0.1]), [[1.0, 1.0], [0.0, 1.0]]])
def test_the_root_refuses_what_is_not_positive(a):
    with pytest.raises(ValueError, match="a must be symmetric and positive semidefinite"):
        jshort.sqrtm_psd(a)


@pytest.mark.parametrize("softness", [0.0, 1e-30, 1e-6, 0.5])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-9), (np.float32, 1e-5)])
def test_the_spectral_projector_filters_eigenvalues(softness, dtype, atol):
    a = matrix([0, 1, 1, 3, 3])
    values, vectors = np.linalg.eigh(a)
    expected = (vectors * scipy.special.expit((values - 2) / max(softness, 1e-9))) @ vectors.T
    assert_allclose(jshort.spectral_projector(a.astype(dtype), 2.0, softness), expected, atol=atol)


def test_an_eigenvalue_at_the_threshold_is_included():
    assert_allclose(np.trace(jshort.spectral_projector(matrix([0.1, 0.3, 0.3, 7]), 0.3)), 3)


@pytest.mark.parametrize("softness", [0.0, 0.5])
def test_the_spectral_projector_has_two_derivatives_at_ties(softness):
    project = jax.jit(lambda a, threshold: jshort.spectral_projector(a, threshold, softness))
    check_grads(project, (matrix([1, 1, 3, 3]), 2.0), order=2, modes=["rev"], eps=1e-5)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_leading_eigenvectors_of_a_large_matrix_match_eigh(dtype, atol):
    x = np.random.default_rng(0).normal(size=(400, 6))
    gram = ref.rbf(2.0)(x, x)
    vectors = np.asarray(jax.jit(leading_eigenvectors, static_argnums=1)(gram.astype(dtype), 4))
    assert_allclose(np.abs(vectors.T @ np.linalg.eigh(gram)[1][:, :-5:-1]), np.eye(4), atol=atol)


@pytest.mark.parametrize(
    ("values", "rank"), [([0, 0, 2], 1), ([0.5, 1, 3, 3], 2), ([0, 0, 0, 2], 1)]
)
def test_the_leading_span_needs_a_gap_only_at_the_cut(values, rank):
    def projection(a):
        vectors = leading_eigenvectors((a + a.T) / 2, rank)
        return vectors @ vectors.T

    check_grads(jax.jit(projection), (np.diag(values) * 1.0,), order=2, modes=["rev"], eps=1e-5)


def test_distinct_leading_eigenvectors_each_have_their_derivative():
    function = jax.jit(lambda a: leading_eigenvectors((a + a.T) / 2, 2))
    check_grads(function, (matrix([0.3, 1, 2, 5]),), order=1, eps=1e-6)


def test_without_a_gap_at_the_cut_there_is_no_derivative():
    push = jax.jvp(lambda a: leading_eigenvectors(a, 1), (jnp.eye(3),), (jnp.ones((3, 3)),))[1]
    assert np.isnan(push).all()


def test_the_derivative_of_leading_eigenvectors_is_nan_if_its_solve_stops_short(monkeypatch):
    a = np.diag(np.linspace(1, 2, 17))
    slope = jax.grad(lambda a: leading_eigenvectors(a, 1).sum())
    assert np.isfinite(slope(a)).all()
    monkeypatch.setattr(leading, "cg", functools.partial(leading.cg, maxiter=2))
    assert np.isnan(jax.grad(lambda a: leading_eigenvectors(a, 1).sum())(a)).any()
