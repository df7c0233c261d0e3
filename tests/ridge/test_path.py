import itertools
from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref

RIDGE = 0.1
KERNELS = {"dual": (kernels.RBF(1.5), ref.rbf(1.5)), "primal": (kernels.Linear(), ref.linear)}
EFFECTS = np.array([ref.with_spectrum(np.random.default_rng(i), [0.9, 0.3]) for i in range(3)])
CORES = np.array(list(itertools.accumulate(EFFECTS, ref.step, initial=np.eye(2))))
X, Y, Z, NEW = ref.table()
COUNTS = np.random.default_rng(0).integers(0, 4, len(X))


@cache
def make(space, intercept, outputs=None):
    """A path, and the dense kernel and fit at each of its steps."""
    (kernel, dense), y = KERNELS[space], ref.table(outputs=outputs)[1]
    problem = jshort.prepare(kernel, X, y, subspaces.covariates(Z), RIDGE, intercept)
    steps = [ref.shorted_kernel(dense, X, ref.standardised(Z), core) for core in CORES]

    def fits(at, targets=y):
        return np.array([ref.ridge(k, X, targets, at, RIDGE, intercept) for k in steps])

    return SimpleNamespace(
        problem=problem,
        path=problem.path(EFFECTS),
        dense=dense,
        kernels=steps,
        grams=np.array([k(X, X) for k in steps]),
        fits=fits,
        y=y,
        c=(y - fits(X)) / RIDGE,
        intercept=intercept,
    )


@pytest.fixture(params=[("dual", False), ("primal", True, 3)], ids=["dual", "primal, 3 outputs"])
def case(request):
    return make(*request.param)


@cache
def weighted():
    subspace = subspaces.covariates(Z)
    problem = jshort.prepare(kernels.RBF(1.5), X, Y, subspace, RIDGE, sample_weight=COUNTS)
    return problem.path(EFFECTS)


def repeated_smoothers():
    x, z = (np.repeat(a, COUNTS, axis=0) for a in (X, Z))
    eye = np.eye(len(x))
    return np.array([ref.shorted_ridge(ref.rbf(1.5), x, eye, z, x, a, RIDGE) for a in CORES])


def test_predictions_models_and_contributions(case):
    expected = case.fits(NEW)
    assert_allclose(case.path.trajectory.operators, CORES, atol=1e-12)
    assert_allclose(case.path.predict(NEW), expected, atol=1e-9)
    assert_allclose(case.path.contributions(NEW), np.diff(expected, axis=0), atol=1e-9)
    for n in (0, 2, -1):
        assert_allclose(case.path.model(n).predict(NEW), expected[n], atol=1e-9)


def test_kernels_and_residual_kernels_at_new_points(case):
    expected = np.array([k(NEW, X) for k in case.kernels])
    assert_allclose([case.path.kernel(n)(NEW, X) for n in range(4)], expected, atol=1e-10)
    residuals = [case.path.residual_kernel(n)(NEW, X) for n in range(3)]
    assert_allclose(residuals, -np.diff(expected, axis=0), atol=1e-10)


def test_grams_and_increments(case):
    assert_allclose(case.path.grams(), case.grams, atol=1e-10)
    assert_allclose(case.path.increments(), -np.diff(case.grams, axis=0), atol=1e-10)


def test_coefficients_and_terms(case):
    c = np.array(case.path.coefficients())
    assert_allclose(c, case.c, atol=1e-8)
    assert_allclose(case.path.terms(), np.diff(case.c, axis=0), atol=1e-8)
    for n, gram in enumerate(case.grams):
        centred = case.y - np.array(case.path.model(n).intercept)
        assert_allclose(gram @ c[n] + RIDGE * c[n], centred, atol=1e-7)


def test_components_and_norms(case):
    """Kₙ(·, X) c has the component AΨᵀc in U, and the squared norm cᵀG_∞c outside it."""
    k, z = case.dense(X, X), ref.standardised(Z)
    psi = k @ z @ ref.power(z.T @ k @ z, -0.5)
    components = [core @ psi.T @ c for core, c in zip(CORES, case.c, strict=True)]
    assert_allclose(case.path.components(), components, atol=1e-8)
    c, inside = case.c[1], components[1]
    outside = np.sum(c * ((k - psi @ psi.T) @ c), axis=0)
    squares = [outside + np.sum(inside * np.linalg.solve(core, inside), axis=0) for core in CORES]
    assert_allclose(case.path.norms(1), np.sqrt(squares), rtol=1e-6)


def test_a_norm_is_infinite_once_the_subspace_is_exhausted():
    path = make("dual", False).problem.path([*EFFECTS[:2], np.eye(2)])
    assert_allclose(path.remaining(), [*np.linalg.eigvalsh(CORES[:3])[:, -1], 0], atol=1e-12)
    assert np.isinf(path.norms(1)).tolist() == [False, False, False, True]
    assert np.ptp(np.array(path.norms(3))) == 0


@pytest.mark.parametrize(
    "options",
    [("dual", False), ("dual", True), ("primal", False), ("primal", True, 3)],
    ids=["dual", "dual, intercept", "primal", "primal, intercept"],
)
def test_effective_dimension_and_variance_bound_along_a_path(options):
    case = make(*options)
    smoothers = case.fits(X, np.eye(len(X)))
    trace, squares = np.einsum("nii->n", smoothers), np.sum(smoothers**2, axis=(1, 2))
    bound = case.path.variance_bound(0.3)
    assert_allclose(case.path.effective_dimension(), trace, rtol=1e-9)
    assert_allclose(bound, 0.3 * np.array([squares, trace]) / len(X), rtol=1e-9)
    assert np.diff(bound).max() < 0


def test_a_weight_repeats_a_row_in_the_effective_dimension():
    assert_allclose(weighted().effective_dimension(), np.einsum("nii->n", repeated_smoothers()))


def test_a_weight_repeats_a_row_in_the_variance_bound():
    expected = np.sum(repeated_smoothers() ** 2, axis=(1, 2)) / COUNTS.sum()
    assert_allclose(weighted().variance_bound(1.0).tight, expected)


def test_a_keep_path_passes_through_each_keep_by_real_effects(case):
    keeps = [0.6, 0.6, 0.0]
    path = case.problem.keep_path(keeps)
    expected = [
        ref.kept_ridge(case.dense, X, case.y, Z, NEW, keep, RIDGE, case.intercept)
        for keep in (1, *keeps)
    ]
    assert_allclose(path.predict(NEW), expected, atol=1e-9)
    replayed = case.problem.path(path.trajectory.effects)
    assert_allclose(replayed.trajectory.operators, path.trajectory.operators, atol=1e-12)
    assert_allclose(replayed.predict(NEW), expected, atol=1e-9)


def test_a_learned_result_has_the_path_of_its_effects():
    subspace = subspaces.covariates(Z[:, 0]) + subspaces.covariates(Z[:, 1])
    validation = NEW, NEW[:, 2]
    result = jshort.learn(kernels.Linear(), X, Y, subspace, validation, RIDGE, steps=5, pool=False)
    cores = itertools.accumulate(np.array(result.effects), ref.step, initial=np.eye(2))
    expected = [ref.shorted_ridge(ref.linear, X, Y, Z, NEW, core, RIDGE) for core in cores]
    assert np.abs(np.diff(expected, axis=0)).max(axis=1).min() > 0.01
    assert_allclose(result.path.predict(NEW), expected, atol=1e-8)
    assert_allclose(result.model.predict(NEW), expected[-1], atol=1e-8)


@pytest.mark.parametrize("core", [0.0, 0.3, CORES[2]], ids=["zero", "number", "matrix"])
def test_a_shorted_kernel_at_new_points(core):
    kernel = jshort.shorted_kernel(kernels.RBF(1.5), X, subspaces.covariates(Z), core)
    expected = ref.shorted_kernel(ref.rbf(1.5), X, ref.standardised(Z), core)
    assert_allclose(kernel(NEW, X), expected(NEW, X), atol=1e-10)


def test_shorted_and_residual_kernels_are_fitted_like_any_other():
    case, y = make("dual", False), NEW[:, 0]
    shorted = jshort.shorted_kernel(kernels.RBF(1.5), X, subspaces.covariates(Z), CORES[2])
    kernel = shorted + 2.0 * case.path.residual_kernel(0)

    def dense(a, b):
        return case.kernels[2](a, b) + 2 * (case.kernels[0](a, b) - case.kernels[1](a, b))

    model = jshort.fit(kernel, NEW, y, None)
    assert_allclose(model.predict(X), ref.ridge(dense, NEW, y, X, 1.0), atol=1e-9)


def test_given_leaves_the_covariance_that_it_explains():
    labels = np.digitize(Z[:, 0], [-0.5, 0.5])
    subspace = subspaces.groups(labels, given=Z[:, 1])
    path = jshort.prepare(kernels.RBF(1.5), X, Y, subspace, RIDGE).keep_path([0.0])
    members = ref.one_hot(labels)
    expected = ref.shorted_ridge(ref.rbf(1.5), X, Y, members, X, lam=RIDGE, given=Z[:, 1])
    assert_allclose(np.array(path.predict(X))[1], expected, atol=1e-9)
    assert ref.adjusted_r2(expected, members, Z[:, 1]) == 0 < ref.adjusted_r2(expected, members)
    assert np.array(path.remaining())[1] < 1e-12  # the null direction of the groups does not count


def shorted(core):
    return jshort.shorted_kernel(kernels.RBF(1.5), X, subspaces.covariates(Z), core)


BAD = {
    "effects must have 3 dimensions": lambda c: c.problem.path(EFFECTS[0]),
    "effects must be 2×2": lambda c: c.problem.path(np.zeros((3, 3, 3))),
    r"effects\[1\] must satisfy 0 ≤ T ≤ I, but has the eigenvalue 1.8": lambda c: c.problem.path(
        EFFECTS * [[[1]], [[2]], [[1]]]
    ),
    "effects contains NaN": lambda c: c.problem.path(EFFECTS * np.nan),
    "keeps must not increase": lambda c: c.problem.keep_path([0.5, 0.2, 0.3]),
    r"keeps must lie in \[0, 1\]": lambda c: c.problem.keep_path([0.5, -0.1]),
    "keeps must have 1 dimensions": lambda c: c.problem.keep_path(0.5),
    "step must be from 0 to 3, got 4": lambda c: c.path.model(4),
    "step must be from 0 to 3, got -5": lambda c: c.path.kernel(-5),
    "step must be from 0 to 3, got 7": lambda c: c.path.norms(7),
    "step must be from 0 to 2, got 3": lambda c: c.path.residual_kernel(3),
    r"training rows had shape \(4,\)": lambda c: c.path.predict(NEW[:, :3]),
    "noise_variance must be 0 or more": lambda c: c.path.variance_bound(-1.0),
    "core must be 2×2": lambda _: shorted(np.eye(3)),
    "core must satisfy 0 ≤ A ≤ I": lambda _: shorted(1.5),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        BAD[message](make("dual", False))


def test_a_shorted_kernel_refuses_rows_of_another_width():
    with pytest.raises(ValueError, match="rows"):
        shorted(0.5)(NEW[:, :3])


def test_under_a_transform_a_bad_effect_gives_nan():
    path = jax.jit(make("dual", False).problem.path)(2 * EFFECTS)
    assert not path.ok and np.isnan(path.predict(NEW)).all()
