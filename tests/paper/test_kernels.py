"""The paper's statements about kernels and fits, for a kernel with 2×2 values: sections 2 to 5.

The feature map V is explicit, so that every operator can be written down.
"""

from functools import cache

import numpy as np
import scipy.linalg
from hypothesis import given
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref
from tests.paper.spectra import SIZE, STEPS, assert_below, effect_stacks, largest, rngs

RIDGE, WIDTH = 0.5, SIZE + 2
_rng = np.random.default_rng(0)
X, NEW = _rng.normal(size=(2, 8, 2, WIDTH))
Y = _rng.normal(size=(8, 2))
U = np.linalg.qr(_rng.normal(size=(WIDTH, SIZE)))[0]
V, V_NEW = X.reshape(-1, WIDTH), NEW.reshape(-1, WIDTH)
OUTSIDE = np.eye(WIDTH) - U @ U.T
SCALE = largest(V_NEW @ V_NEW.T)

MILD = np.array([ref.random_effect(_rng, SIZE) for _ in range(STEPS)])
STRONG = np.array([ref.with_spectrum(_rng, _rng.uniform(0.999, 1, SIZE)) for _ in range(STEPS)])
WHOLE = np.array([np.eye(SIZE)] * STEPS)


@cache
def problem():
    return prepare(Y)


def prepare(y, directions=U):
    return jshort.prepare(kernels.Linear(2), X, y, subspaces.directions(directions), RIDGE, False)


def operators(effects):
    """R₀ … R_N on the whole feature space, by the dense recursion."""
    r = [np.eye(WIDTH)]
    for effect in effects:
        r.append(ref.step(r[-1], U @ effect @ U.T))
    return np.array(r)


def coefficients(r):
    return np.linalg.solve(V @ r @ V.T + RIDGE * np.eye(len(V)), Y.ravel())


def grams(kernel_at, count):
    return np.array([kernel_at(n)(NEW) for n in range(count)])


def limit():
    return np.array(problem().path(WHOLE).kernel(-1)(NEW))


def test_equation_2_1_each_kernel_is_the_features_through_its_operator():
    actual = grams(problem().path(MILD).kernel, STEPS + 1)
    assert_allclose(actual, V_NEW @ operators(MILD) @ V_NEW.T, atol=1e-10)


@given(effect_stacks())
def test_theorem_2_4_kernels_are_positive_decrease_and_telescope(effects):
    path = problem().path(effects)
    k, residuals = grams(path.kernel, STEPS + 1), grams(path.residual_kernel, STEPS)
    assert_below(0, k, SCALE)
    assert_below(k[1:], k[:-1], SCALE)
    assert_below(0, residuals, SCALE)
    assert_allclose(k[0] - k[1:], residuals.cumsum(axis=0), atol=1e-10)


def test_theorem_2_4_residual_kernels_sum_to_the_gap_to_the_limit():
    residuals = grams(problem().path(STRONG).residual_kernel, STEPS)
    assert_allclose(residuals.sum(axis=0), V_NEW @ U @ U.T @ V_NEW.T, atol=1e-10)


@given(effect_stacks())
def test_lemma_3_3_a_dominated_kernel_has_one_contraction(cores):
    kernel = jshort.shorted_kernel(kernels.Linear(2), X, subspaces.directions(U), cores[0])
    assert np.linalg.matrix_rank(V_NEW) == WIDTH  # minimality, which makes Q unique
    q = np.linalg.pinv(V_NEW) @ np.array(kernel(NEW)) @ np.linalg.pinv(V_NEW).T
    assert_allclose(q, OUTSIDE + U @ cores[0] @ U.T, atol=1e-10)
    assert_below(0, q)
    assert_below(q, np.eye(WIDTH))


@given(rngs)
def test_theorem_3_4_the_limit_is_the_largest_kernel_that_annihilates_u(rng):
    assert_allclose(limit(), V_NEW @ OUTSIDE @ V_NEW.T, atol=1e-10)
    assert_below(0, limit(), SCALE)
    assert_below(limit(), V_NEW @ V_NEW.T, SCALE)
    rival = OUTSIDE @ ref.random_effect(rng, WIDTH) @ OUTSIDE
    assert_below(V_NEW @ rival @ V_NEW.T, limit(), SCALE)


@given(effect_stacks())
def test_remark_3_5_every_kernel_on_the_way_dominates_the_limit(effects):
    assert_below(limit(), grams(problem().path(effects).kernel, STEPS + 1), SCALE)


@given(effect_stacks())
def test_lemma_4_1_grams_are_positive_decrease_and_telescope(effects):
    path = problem().path(effects)
    g, increments = np.array(path.grams()), np.array(path.increments())
    assert_below(0, g, SCALE)
    assert_below(g[1:], g[:-1], SCALE)
    assert_below(0, increments, SCALE)
    assert_allclose(V @ V.T - g[1:], increments.cumsum(axis=0), atol=1e-10)


def test_lemma_4_1_grams_converge():
    assert_allclose(np.array(problem().path(STRONG).grams())[-1], V @ OUTSIDE @ V.T, atol=1e-10)


@given(rngs)
def test_proposition_4_2_the_norm_of_a_fixed_function_rises(rng):
    effects = np.array([0.9 * ref.random_effect(rng, SIZE) for _ in range(STEPS)])
    u, norms = V.T @ coefficients(np.eye(WIDTH)), problem().path(effects).norms(0)
    assert_allclose(np.square(norms), np.linalg.solve(operators(effects), u) @ u)
    assert np.diff(norms).min() > 0


def test_section_4_3_each_fit_minimises_its_penalised_error():
    """With u = R^½ v, the objective is a stacked least-squares problem in v."""
    path = problem().path(MILD)
    for n, r in enumerate(operators(MILD)):
        half = ref.power(r, 0.5)
        design = np.vstack([V @ half, RIDGE**0.5 * np.eye(WIDTH)])
        v = np.linalg.lstsq(design, np.pad(Y.ravel(), (0, WIDTH)))[0]
        assert_allclose(path.model(n).weights, half @ v, atol=1e-10)


@given(effect_stacks())
def test_theorem_4_3_the_terms_sum_to_the_change_in_the_coefficients(effects):
    path = problem().path(effects)
    shifted = np.array(path.grams()) + RIDGE * np.eye(len(V))
    c = np.linalg.solve(shifted, Y.reshape(-1, 1))
    terms = np.linalg.solve(shifted[1:], np.array(path.increments()) @ c[:-1])
    assert_allclose(np.reshape(np.array(path.coefficients()), c.shape), c, atol=1e-10)
    assert_allclose(np.reshape(np.array(path.terms()), terms.shape), terms, atol=1e-10)
    assert_allclose(c[1:] - c[0], terms.cumsum(axis=0), atol=1e-10)
    assert (Y.ravel() @ terms).min() >= -1e-10


def test_theorem_4_3_the_component_in_u_vanishes():
    components = np.array(problem().path(STRONG).components())
    expected = [U.T @ r @ V.T @ coefficients(r) for r in operators(STRONG)]
    assert_allclose(components, expected, atol=1e-10)
    assert np.linalg.norm(components[0]) > 0.1 and np.linalg.norm(components[-1]) < 1e-10


def test_section_5_4_greedy_steps_on_the_covariance_drop_the_leading_directions():
    leading = np.linalg.eigh(V.T @ V)[1][:, ::-1][:, :SIZE]
    mixed = prepare(Y, leading @ np.linalg.qr(U[:SIZE])[0])
    path = mixed.path(jshort.greedy(mixed.covariance(), STEPS).effects)
    for n in range(STEPS + 1):
        r = np.eye(WIDTH) - leading[:, :n] @ leading[:, :n].T
        assert_allclose(path.model(n).weights, r @ V.T @ coefficients(r), atol=1e-10)


def test_corollary_5_3_the_limit_sees_only_the_labels_visible_outside_u():
    hidden = scipy.linalg.null_space(OUTSIDE @ V.T, rcond=1e-10).sum(axis=1).reshape(Y.shape)
    a, b = (np.array(prepare(y).path(WHOLE).predict(NEW)) for y in (Y, Y + hidden))
    assert np.abs(a[0] - b[0]).max() > 0.1
    assert_allclose(a[-1], b[-1], atol=1e-10)


def test_corollary_5_3_the_limit_is_orthogonal_to_u():
    weights = np.array(problem().path(WHOLE).model(-1).weights)
    assert_allclose(weights, OUTSIDE @ V.T @ coefficients(OUTSIDE), atol=1e-10)
    assert_allclose(weights @ U, 0, atol=1e-12)


@given(rngs)
def test_corollary_5_3_the_limit_is_the_least_regularised_invariant_fit(rng):
    """The objective at its minimum is λ⟨y, c⟩."""
    best = np.sum(Y * np.array(problem().path(WHOLE).coefficients())[-1])
    assert best <= Y.ravel() @ coefficients(OUTSIDE @ ref.random_effect(rng, WIDTH) @ OUTSIDE)
