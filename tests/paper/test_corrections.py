"""Section 6, and a counterexample for each place where the paper is wrong or loose."""

import numpy as np
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref
from tests.paper.spectra import SIZE, STEPS, assert_below

EYE, E = np.eye(2), np.diag([0.0, 1.0])
J, N = np.full((2, 2), 0.5), np.array([[2.0, 1.0], [1.0, 1.0]])
X = np.array([[1.0, 1.0], [0.0, 1.0]])  # its Gram matrix is N
FOUR = np.array([[2.0, 1.0], [0.0, 1.0], [0.0, -1.0], [-2.0, -1.0]])
LONG = 60


def halving(y, x=X):
    """Section 6 with c = ½ and λ = 1. After 60 steps it is at its limit, to rounding."""
    problem = jshort.prepare(kernels.Linear(), x, np.array(y), subspaces.directions(E[1]), 1, False)
    return problem.path(np.full((LONG, 1, 1), 0.5))


def last(steps):
    return np.array(steps.operators)[-1]


def test_section_6_the_kernel_loses_its_second_coordinate_geometrically():
    path, (s, u) = halving([1.0, 1.0]), FOUR.T
    for n in (0, 2, 6, LONG):
        expected = np.outer(s, s) + 0.5**n * np.outer(u, u)
        assert_allclose(path.kernel(n)(FOUR), expected, atol=1e-12)


def test_section_6_the_boundary_turns_to_the_vertical():
    x = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    path = halving(np.sign(x @ [1, 0.8]), x)
    a, b = np.array(path.predict(EYE)).T
    assert abs(b[0] / a[0] - 0.8) < 0.2
    assert np.all(np.diff(b / a)[:30] < 0) and abs(b[-1] / a[-1]) < 1e-12


def test_section_6_the_estimator_is_linear_and_not_affine():
    path = halving([1.0, 1.0])
    expected = {0: (0.2, 0.6), 2: (4 / 11, 3 / 11), 6: (64 / 131, 3 / 131), LONG: (0.5, 0)}
    for n, weights in expected.items():
        assert_allclose(path.model(n).weights, weights, atol=1e-12)
        assert path.model(n).intercept == 0


def test_the_step_does_not_preserve_order():
    assert_below(J, EYE)
    of_eye, of_j = (np.array(jshort.step(r, E)) for r in (EYE, J))
    assert_allclose(np.linalg.eigvalsh(of_eye - of_j)[0], -0.309, atol=5e-4)
    assert_below([of_eye, of_j], [EYE, J])


def test_the_limit_is_not_the_short_in_general():
    """After one step R has rank one, and each further step keeps nine tenths of it."""
    expected = [0.9**n * np.array([[1.8, 0.6], [0.6, 0.2]]) for n in range(LONG)]
    assert_allclose(np.array(jshort.trajectory([E] * LONG, N).operators)[1:], expected)
    assert_allclose(jshort.short(N, E[1]), EYE - E, atol=1e-12)


def test_the_limit_is_the_short_when_the_start_commutes_with_the_projection():
    r0 = np.diag([2.0, 3.0])
    assert_allclose(last(jshort.trajectory([E / 2] * LONG, r0)), np.diag([2.0, 0]), atol=1e-12)
    assert_allclose(jshort.short(r0, E[1]), np.diag([2.0, 0]), atol=1e-12)


def test_effects_that_follow_the_operator_do_reach_the_short():
    steps, short = jshort.short_gradually(E[1], np.full(LONG, 0.25), N), EYE - E
    expected = [short + 0.75**n * (N - short) for n in range(LONG + 1)]
    assert_allclose(steps.operators, expected, atol=1e-12)


def test_the_introductions_gram_recursion_is_not_that_of_section_4():
    grams = np.array(halving([1.0, 1.0]).grams())
    assert_allclose(grams[[0, 1]], [N, [[1.5, 0.5], [0.5, 0.5]]], atol=1e-12)
    assert_allclose(jshort.step(N, E / 2), [[1.9, 0.8], [0.8, 0.6]])


def test_kernels_do_not_decrease_entry_by_entry():
    grams = np.array(halving([1.0, 1.0], X * [[1], [-1]]).grams())
    assert_allclose(grams[:3, 0, 1], [-1, -0.5, -0.25])
    assert_below(grams[1:], grams[:-1])


def test_theorem_4_3_terms_can_have_negative_entries():
    terms = np.array(halving([1.0, -1.0]).terms())
    assert_allclose(terms.sum(axis=0), [-0.1, -0.2])  # the proof's sign would give the opposite
    assert terms[0].max() < 0 and (terms @ [1, -1]).min() >= -1e-15


def test_the_training_error_can_fall_along_a_path():
    errors = np.sum((np.array(halving([3.0, -1.0]).predict(X)) - [3, -1]) ** 2, axis=1)
    assert_allclose(errors[[0, -1]], [3.4, 3.25])


def test_the_change_in_the_fit_is_the_residual_kernel_and_the_refit():
    path = halving([1.0, 1.0])
    c = np.array(path.coefficients())
    removed = np.array(path.residual_kernel(0)(FOUR, X)) @ c[0]
    refit = np.array(path.kernel(1)(FOUR, X)) @ (c[1] - c[0])
    assert_allclose(np.array(path.contributions(FOUR))[0], refit - removed, atol=1e-12)
    assert np.abs(refit).max() > 0.1


def test_the_norm_is_infinite_off_the_range():
    steps = jshort.trajectory([E / 2, E])
    assert_allclose(np.square(steps.norm([1.0, 1.0])), [2, 3, np.inf])
    assert_allclose(steps.norm([1.0, 0.0]), [1, 1, 1])
    assert_allclose(np.linalg.pinv(last(steps)).sum(), 1)  # less than the 2 that it began with


def test_greedy_operators_follow_from_one_eigendecomposition():
    task, half = np.diag([2.0, 1.0]), ref.power(N, 0.5)
    u = np.linalg.eigh(half @ task @ half)[1].T[::-1]
    projections, steps = u[:, :, None] * u[:, None], jshort.greedy(task, 2, N)
    assert_allclose(steps.residuals, half @ projections @ half, atol=1e-12)
    assert np.abs(np.array(steps.effects) - projections)[1].max() > 0.1


def test_greedy_from_the_identity_is_pca_deflation():
    task = ref.random_effect(np.random.default_rng(0), SIZE)
    u = np.linalg.eigh(task)[1].T[::-1]
    assert_allclose(jshort.greedy(task, STEPS).effects, u[:, :, None] * u[:, None], atol=1e-10)


def test_greedy_stops_when_no_energy_is_left():
    steps = jshort.greedy(EYE - E, 2, N)
    assert_allclose(np.array(steps.operators)[1:], [E / 2, E / 2], atol=1e-12)
    assert not np.array(steps.effects)[1].any()
    drops = -np.diff(jshort.greedy(EYE, 2, N).energy(EYE))
    assert_allclose(drops, [(3 + 5**0.5) / 2, (3 - 5**0.5) / 2])


def test_covariance_shorting_is_uncentred():
    x = FOUR / 10 + [0, 5]  # the variance is along the first axis, and the mean along the second
    problem = jshort.prepare(kernels.Linear(), x, x[:, 0], subspaces.principal(2))
    values, vectors = np.linalg.eigh(x.T @ x / 4)
    assert_allclose(problem.covariance(), np.diag(values[::-1]), atol=1e-12)
    assert_allclose(np.abs(problem.basis), np.abs(vectors[:, ::-1]), atol=1e-12)


def test_covariance_shorting_depends_only_on_the_smallest_threshold():
    rng = np.random.default_rng(0)
    vectors = np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0]
    covariance = vectors * [1, 2, 3, 4] @ vectors.T
    for thresholds in ([3.5, 2.5, 1.5, 5.0], [1.5, 3.5, 2.5, 2.5]):
        steps = jshort.trajectory([jshort.spectral_projector(covariance, t) for t in thresholds])
        assert_allclose(last(steps), np.outer(vectors[:, 0], vectors[:, 0]), atol=1e-12)


def test_removing_the_nuisance_coordinate_does_not_give_invariance():
    y, z = FOUR.T
    coordinate, covariance = (
        np.array(jshort.fit(kernels.Linear(), FOUR, y, subspace).predict(FOUR))
        for subspace in (subspaces.directions(E[1]), subspaces.covariates(z))
    )
    assert_allclose(coordinate, np.multiply(16 / 9, [1, 0, 0, -1]), atol=1e-12)
    assert_allclose(covariance, np.multiply(2 / 3, [1, -1, 1, -1]), atol=1e-12)
    assert coordinate @ z > 3 and abs(covariance @ z) < 1e-12


def test_fair_kernel_learning_is_one_core():
    """Minimising ‖y − Kc‖² + λcᵀKc + m‖ZᵀKc‖² gives (K + λI + mZZᵀK) c = y."""
    (x, y, z, new), kernel, ridge = ref.table(), ref.rbf(1.5), 0.1
    problem = jshort.prepare(kernels.RBF(1.5), x, y, subspaces.covariates(z), ridge, False)
    k, z = kernel(x, x), ref.standardised(z)
    for m in (0.1, 30):
        c = np.linalg.solve(k + ridge * np.eye(len(x)) + m * z @ z.T @ k, y)
        core = np.linalg.inv(EYE + m * z.T @ k @ z / ridge)
        assert_allclose(problem.solve(core).predict(new), kernel(new, x) @ c, atol=1e-9)
