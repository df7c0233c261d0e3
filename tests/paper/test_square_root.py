"""The recursion needs the symmetric root, and a derivative that is not eigh's."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from numpy.testing import assert_allclose

import jshort
from tests import reference as ref
from tests.paper.spectra import SIZE, STEPS

EYE = np.eye(SIZE)
NUDGE = ref.random_effect(np.random.default_rng(1), SIZE)


@jax.jit
def slope(a):
    return jax.jvp(jshort.sqrtm_psd, (a,), (NUDGE,))[1]


def test_a_cholesky_factor_gives_another_step():
    n, e = np.array([[2.0, 1.0], [1.0, 1.0]]), np.diag([0.0, 1.0])
    assert_allclose(jshort.step(n, e), [[1.8, 0.6], [0.6, 0.2]])
    lower = np.linalg.cholesky(n)
    assert_allclose(lower @ (np.eye(2) - e) @ lower.T, [[2, 1], [1, 0.5]])


def test_the_product_of_roots_agrees_for_two_steps_only():
    rng, factor, gaps = np.random.default_rng(0), EYE, []
    effects = np.array([ref.random_effect(rng, SIZE) for _ in range(STEPS)])
    for effect, r in zip(effects, np.array(jshort.trajectory(effects).operators)[1:], strict=True):
        factor = factor @ ref.power(EYE - effect, 0.5)
        gaps.append(np.abs(factor @ factor.T - r).max())
    assert max(gaps[:2]) < 1e-12 and min(gaps[2:]) > 1e-4


def test_the_derivative_solves_sylvesters_equation_where_eighs_is_nan():
    assert np.isnan(jax.jit(lambda a: jax.jvp(jnp.linalg.eigh, (a,), (NUDGE,))[1][1])(EYE)).any()
    for a in (EYE, ref.with_spectrum(np.random.default_rng(0), [4.0, 4.0, 1.0, 0.25])):
        s = ref.power(a, 0.5)
        assert_allclose(slope(a), scipy.linalg.solve_sylvester(s, s, NUDGE), atol=1e-12)


def test_the_derivative_can_be_differentiated_again():
    """(I + tD)^½ = I + tD/2 − t²D²/8 + …"""
    second = jax.jit(lambda a: jax.jvp(slope, (a,), (NUDGE,))[1])(EYE)
    assert_allclose(second, -NUDGE @ NUDGE / 4, atol=1e-12)


def test_a_spectral_filter_takes_divided_differences():
    values = np.array([1.0, 1.0, 2.0, 4.0])
    f = 1 / (1 + np.exp(-(values - 1.5) / 0.5))
    gaps = values[:, None] - values
    divided = np.where(gaps, (f[:, None] - f) / np.where(gaps, gaps, 1), f * (1 - f) / 0.5)

    def soft(a):
        return jshort.spectral_projector(a, 1.5, 0.5)

    assert_allclose(jax.jvp(soft, (np.diag(values),), (NUDGE,))[1], divided * NUDGE, atol=1e-10)


def test_the_derivative_is_zero_inside_the_null_space():
    roots = np.array([2.0, 1.0, 0.0, 0.0])
    sums = roots[:, None] + roots
    assert_allclose(slope(np.diag(roots**2)), NUDGE / np.where(sums, sums, np.inf), atol=1e-12)


def test_cutting_eigenvalues_is_exact_where_clipping_leaves_1e_8():
    rng, clipped = np.random.default_rng(0), []
    for _ in range(10):
        projection = ref.with_spectrum(rng, [1.0, 1.0, 0.0, 0.0])
        assert_allclose(jshort.sqrtm_psd(projection), projection, atol=1e-14, rtol=0)
        clipped.append(np.abs(ref.power(projection, 0.5, cut=0) - projection).max())
    assert 1e-9 < max(clipped) < 1e-7
