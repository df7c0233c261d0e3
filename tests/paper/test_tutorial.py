"""The effective-dimension variance bound. Its λ is on the mean loss, so `ridge` is nλ.

Inputs take four values, so an expectation is an exact sum over all 4ⁿ samples.
"""

import itertools

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jshort
from jshort import kernels
from tests.paper.spectra import assert_below, factors, rngs

ROWS, NOISE = 5, 0.7
SAMPLES = np.array(list(itertools.product(range(4), repeat=ROWS)))
UNIFORM = np.full(4, 0.25)

distributions = rngs.map(lambda rng: rng.dirichlet(np.ones(4)))
lambdas = st.floats(-3, 1).map(lambda exponent: 10**exponent)


@jax.jit
def _fits(samples, ridge):
    def one(x):
        weights = jshort.fit(kernels.Linear(), x, np.eye(ROWS), None, 1, ridge, False).weights
        gram = x @ x.T
        dimension = jshort.effective_dimension(gram, ridge)
        return weights, dimension, jshort.variance_bound(gram, ridge, NOISE)

    return jax.lax.map(one, samples)


def fits(features, lam):
    """For each sample: the fit to a unit error in each row, tr S, and the two bounds."""
    return jax.tree.map(np.array, _fits(features[SAMPLES], ROWS * lam))


def variances(features, weights, noise=NOISE):
    """Of the noise-only fit in the empirical norm, given the inputs."""
    return np.sum(noise * (features[SAMPLES] @ weights) ** 2, axis=(1, 2)) / ROWS


def expectation(values, p):
    return np.tensordot(p[SAMPLES].prod(axis=1), values, 1)


def population(features, p):
    return features.T * p @ features


def dimension(features, p, lam):
    """The population's N(λ)."""
    values = np.linalg.eigvalsh(population(features, p))
    return np.sum(values / (values + lam))


@given(factors(), lambdas)
def test_the_noise_only_fit_solves_the_normal_equation(features, lam):
    x = features[SAMPLES]
    expected = np.linalg.solve(x.mT @ x / ROWS + lam * np.eye(4), x.mT / ROWS)
    assert_allclose(fits(features, lam)[0], expected, atol=1e-7)


@given(factors(), distributions, lambdas)
def test_main_theorem_the_population_dimension_bounds_the_expected_variance(features, p, lam):
    variance = expectation(variances(features, fits(features, lam)[0]), p)
    assert variance <= NOISE * dimension(features, p, lam) / ROWS + 1e-12


@given(factors(), lambdas, rngs)
def test_the_conditional_bound_holds_and_is_exact_for_equal_noise(features, lam, rng):
    weights, _, bound = fits(features, lam)
    assert_allclose(variances(features, weights), bound.tight, atol=1e-9)
    assert np.all(variances(features, weights, rng.uniform(0, NOISE, ROWS)) <= bound.tight + 1e-9)
    assert np.all(bound.tight <= bound.simple + 1e-9)


@given(factors(), distributions, lambdas)
def test_the_jensen_step_holds_for_operators_and_their_traces(features, p, lam):
    weights, dimensions, _ = fits(features, lam)
    t = population(features, p)
    shrunk = expectation(weights @ features[SAMPLES], p)  # E[(Tₙ + λI)⁻¹ Tₙ]
    assert_below(shrunk, np.linalg.solve(t + lam * np.eye(4), t), scale=1 + np.trace(t) / lam)
    assert expectation(dimensions, p) <= dimension(features, p, lam) + 1e-9


@given(factors(), distributions, lambdas)
def test_the_dimension_is_at_most_kappa_squared_over_lambda(features, p, lam):
    t = population(features, p)
    n_lambda = float(jshort.effective_dimension(t, lam))
    assert_allclose(n_lambda, dimension(features, p, lam), atol=1e-8)
    assert n_lambda <= np.trace(t) / lam <= np.sum(features**2, axis=1).max() / lam * (1 + 1e-12)


def test_worked_example_a_constant_kernel():
    features = np.full((4, 4), 0.5)
    for lam in (0.1, 2.0):
        weights, dimensions, bound = fits(features, lam)
        assert_allclose(dimensions, 1 / (1 + lam))
        assert_allclose(variances(features, weights), NOISE / (ROWS * (1 + lam) ** 2))
        assert_allclose(bound.simple, NOISE / (ROWS * (1 + lam)))


def test_worked_example_four_equally_likely_points():
    features = np.eye(4)
    assert_allclose(jshort.effective_dimension(population(features, UNIFORM), 0.25), 2)
    assert expectation(variances(features, fits(features, 0.25)[0]), UNIFORM) <= 2 * NOISE / ROWS


def test_worked_example_squared_and_unsquared_traces():
    gram = 4 * np.diag([2.0, 0.5, 0.0, 0.0])
    assert_allclose(jshort.effective_dimension(gram, 4 * 0.5), 1.3)
    assert_allclose(jshort.variance_bound(gram, 4 * 0.5, NOISE), np.array([0.89, 1.3]) * NOISE / 4)


def test_pitfall_the_bound_fails_at_a_fresh_input():
    """A sample that misses the one large input extrapolates to it."""
    features, lam = np.outer([0.01, 0.01, 0.01, 1], np.eye(4)[0]), 1e-4
    weights = fits(features, lam)[0]
    fresh = NOISE * np.sum((features @ weights) ** 2, axis=2) @ UNIFORM
    assert expectation(fresh, UNIFORM) > 100 * NOISE * dimension(features, UNIFORM, lam) / ROWS


def test_pitfall_the_bound_fails_for_errors_that_are_not_independent():
    """One error shared by all rows has mean zero, but does not average out."""
    features = np.full((4, 4), 0.5)
    weights, _, bound = fits(features, 0.1)
    assert np.all(variances(features, weights.sum(axis=2, keepdims=True)) > 4 * bound.simple)
