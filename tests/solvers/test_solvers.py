import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, solvers, subspaces
from tests import reference as ref

X, Y, Z, NEW = ref.table(n=300, d=6)
KERNEL, DENSE, LANDMARKS = kernels.RBF(2.0), ref.rbf(2.0), X[:25]


def nystrom(landmarks, dense=DENSE):
    inverse = ref.power(dense(landmarks, landmarks), -1, cut=1e-14)
    return lambda a, b: dense(a, landmarks) @ inverse @ dense(landmarks, b)


SOLVERS = {
    "cg": (solvers.CG(), DENSE),
    "cg in blocks": (solvers.CG(rank=10, store=False), DENSE),
    "nystrom": (solvers.Nystrom(LANDMARKS), nystrom(LANDMARKS)),
}
every_solver = pytest.mark.parametrize(("solver", "dense"), SOLVERS.values(), ids=SOLVERS)


@every_solver
def test_every_kind_of_subspace_matches_the_dense_solve(solver, dense):
    moved, labels = NEW + np.linspace(0.2, 1, 15)[:, None], Z[:, 1] > 0
    subspace = subspaces.covariates(Z[:, 0]) + subspaces.groups(labels)
    subspace += subspaces.pairs(NEW, moved, 1) + subspaces.principal(1)
    spans = ref.joined(
        (X, ref.standardised(np.column_stack([Z[:, 0], labels]))),
        ref.pair_directions(dense, NEW, moved, 1),
        (X, np.linalg.eigh(dense(X, X))[1][:, -1:]),
    )
    model = jshort.fit(KERNEL, X, Y, subspace, ridge=0.01, solver=solver)
    expected = ref.ridge(ref.shorted_kernel(dense, *spans, 0.0), X, Y, NEW, 0.01)
    assert_allclose(model.predict(NEW), expected, atol=1e-7)


@every_solver
def test_sweeps_and_learning_need_only_the_other_solver(solver, dense):
    cv, subspace = [(np.arange(200), np.arange(200, 300))], subspaces.covariates(Z)
    grid = jshort.sweep(KERNEL, X, Y, subspace, 0.1, 0.3, cv, solver=solver)
    expected = ref.kept_ridge(dense, X[:200], Y[:200], Z[:200], X[200:], 0.3, 0.1)
    assert_allclose(grid.loss.item(), np.mean((expected - Y[200:]) ** 2), rtol=1e-6)
    validation = NEW, NEW[:, 2]
    result = jshort.learn(KERNEL, X, Y, subspace, validation, 1, steps=5, solver=solver, pool=False)
    expected = ref.shorted_ridge(dense, X, Y, Z, NEW, np.asarray(result.core))
    assert_allclose(result.model.predict(NEW), expected, atol=1e-7)


@pytest.mark.parametrize("solver", [solvers.CG(rank=8, store=False), solvers.Nystrom(8)])
def test_gradients_match_finite_differences(solver):
    @jax.jit
    def predict(lengthscale, ridge, x):
        subspace = subspaces.covariates(Z[:40])
        return jshort.fit(
            kernels.RBF(lengthscale), x, Y[:40], subspace, 0.2, ridge, solver=solver
        ).predict(NEW)

    check_grads(predict, (2.0, 0.3, X[:40]), 1, ["rev"], eps=1e-4)


@pytest.mark.parametrize("solver", [solvers.CG(rank=20), solvers.Nystrom(40)])
def test_weights_and_a_separable_kernel_match_cholesky(solver):
    kernel, weights = kernels.Separable(KERNEL, [[1, 0.5], [0.5, 2]]), np.arange(40) % 3
    data = kernel, X[:40], X[:40, :2] ** 2, subspaces.covariates(Z[:40], outputs=[1])
    ours, direct = (
        jshort.fit(*data, solver=s, sample_weight=weights) for s in (solver, solvers.Cholesky())
    )
    assert_allclose(ours.predict(NEW), direct.predict(NEW), atol=1e-7)


def test_conjugate_gradients_stopped_short_is_an_error():
    with pytest.raises(jshort.NumericalError, match="did not converge in max_iterations=2"):
        jshort.fit(KERNEL, X, Y, None, ridge=1e-3, solver=solvers.CG(rank=4, max_iterations=2))


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-8), (np.float32, 1e-3)])
def test_duplicate_landmarks_change_nothing(dtype, atol):
    solver = solvers.Nystrom(np.vstack([LANDMARKS, LANDMARKS[:7]]))
    model = jshort.fit(
        KERNEL, X.astype(dtype), Y.astype(dtype), subspaces.covariates(Z), solver=solver
    )
    assert_allclose(
        model.predict(NEW), ref.shorted_ridge(nystrom(LANDMARKS), X, Y, Z, NEW), atol=atol
    )


def test_landmarks_that_are_nearly_dependent_still_give_the_exact_fit():
    x, solver = X[:, :2], solvers.Nystrom(200, jax.random.key(0))
    model = jshort.fit(KERNEL, x, Y, subspaces.covariates(Z), ridge=0.01, solver=solver)
    assert_allclose(model.predict(x), ref.shorted_ridge(DENSE, x, Y, Z, x, lam=0.01), atol=1e-5)


def test_zero_covariance_holds_on_all_rows_not_only_the_landmarks():
    x, y, z, _ = ref.table(n=9000, d=6)
    model = jshort.fit(KERNEL, x, y, subspaces.covariates(z), solver=solvers.Nystrom(490))
    assert_allclose((z - z.mean(0)).T @ np.asarray(model.predict(x)) / len(x), 0, atol=1e-9)


def test_directions_are_projected_onto_the_landmarks():
    data = kernels.Linear(), X, Y, subspaces.directions(np.arange(6))
    assert_allclose(
        jshort.fit(*data, solver=solvers.Nystrom(20)).predict(NEW), jshort.fit(*data).predict(NEW)
    )


@pytest.mark.parametrize("kernel", [KERNEL, kernels.Matern(np.linspace(2, 4, 6), 1.5)])
def test_random_fourier_features_approximate_their_kernel(kernel):
    features = kernels.random_fourier(kernel, 6, 40_000, jax.random.key(0))
    assert_allclose(features(NEW), kernel(NEW), atol=0.02)


@pytest.mark.parametrize(
    ("rows", "solver", "message"),
    [
        (25_001, None, "25,001 rows is past the limit of 25,000. Use solver=solvers.Nystrom"),
        (900_000, solvers.Cholesky(max_rows=10**6), "needs 19440 GB.*solvers.Nystrom"),
        (200_001, solvers.CG(), "past the limit of 200,000. Use solver=solvers.Nystrom"),
        (30_000, solvers.Nystrom(26_000), "26,000 features or landmarks is past the limit"),
    ],
)
def test_a_fit_that_is_too_large_is_refused_before_it_allocates(rows, solver, message):
    with pytest.raises(ValueError, match=message):
        jshort.fit(KERNEL, np.zeros(rows), np.zeros(rows), None, solver=solver)


def test_the_gradient_of_a_float32_iteration_is_proportional_to_the_loss(float32):
    @jax.jit
    @jax.grad
    def slope(y, unit):
        return unit * jshort.fit(KERNEL, X[:40], y, None, solver=solvers.CG()).predict(NEW).sum()

    for unit in (1e-25, 1e-20, 1e20):
        assert_allclose(slope(Y[:40], unit) / unit, slope(Y[:40], 1.0), atol=1e-4)
