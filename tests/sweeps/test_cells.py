"""Each cell of a sweep against an independent refit."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref

RIDGES, KEEPS = [1e-3, 0.1, 30.0], [0.0, 0.4, 1.0]
SPACES = {
    "dual": (kernels.RBF(1.5), ref.rbf(1.5), 4),
    "dual, low rank": (kernels.Polynomial(1, 1.0), lambda a, b: a @ b.T + 1, 6),
    "primal": (kernels.Linear(), ref.linear, 6),
    "more features than rows": (kernels.Linear(), ref.linear, 70),
}
every_space = pytest.mark.parametrize(("kernel", "dense", "d"), SPACES.values(), ids=SPACES)


def splits(n, count):
    return [
        (np.flatnonzero(np.arange(n) % count != f), np.arange(f, n, count)) for f in range(count)
    ]


def pooled(cv, predict):
    rows = np.concatenate([test for _, test in cv])
    return rows, np.concatenate([predict(train, test) for train, test in cv])


@every_space
@pytest.mark.parametrize(("folds", "intercept"), [(4, True), ("loo", True), ("loo", False)])
def test_each_cell_is_a_refit_with_the_subspace_estimated_anew(kernel, dense, d, folds, intercept):
    x, y, z, _ = ref.table(n=43, d=d, outputs=2)
    labels = np.r_[2, z[1:, 0] > 0]  # one group has a single member
    subspace = subspaces.groups(labels, given=z[:, 1])
    cv = splits(43, 43 if folds == "loo" else folds)
    grid = jshort.sweep(
        [kernel],
        x,
        y,
        subspace,
        RIDGES,
        KEEPS,
        "loo" if folds == "loo" else cv,
        intercept=intercept,
    )
    members = ref.one_hot(labels)
    for j, k in np.ndindex(3, 3):
        setting = KEEPS[k], RIDGES[j], intercept

        def refit(a, b, setting=setting):
            return ref.kept_ridge(dense, x[a], y[a], members[a], x[b], *setting, given=z[a, 1])

        rows, expected = pooled(cv, refit)
        assert_allclose(grid.loss[0, j, k], np.mean((expected - y[rows]) ** 2), rtol=1e-6)
        means = pooled(cv, lambda a, b: np.tile(y[a].mean(axis=0), (len(b), 1)))[1] * intercept
        leak = ref.expected_leakage(expected - means, members[rows], KEEPS[k], z[rows, 1])
        assert_allclose(grid.leakage[0, j, k], leak, atol=1e-6)
    assert_allclose(grid.held_out(grid[0, 2, 2])[1][rows], expected, atol=1e-6)


@pytest.mark.parametrize(("count", "partition"), [(3, True), (2, False)])
def test_explicit_features_match_refits_whether_or_not_folds_share_moments(count, partition):
    x, y, z, _ = ref.table(n=40)
    cv, weights = splits(40, 3)[:count], np.arange(40) % 4
    grid = jshort.sweep(
        kernels.Linear(), x, y, subspaces.covariates(z), 0.1, 0.0, cv, sample_weight=weights
    )

    def refit(train, test):
        a = np.repeat(train, weights[train])
        return ref.shorted_ridge(ref.linear, x[a], y[a], z[a], x[test], lam=0.1)

    rows, expected = pooled(cv, refit)
    assert grid.plan.folds.partition == partition
    assert_allclose(grid.loss, np.average((expected - y[rows]) ** 2, weights=weights[rows]))


@pytest.mark.parametrize("cv", [splits(40, 3), "loo"], ids=["folds", "loo"])
def test_cores_and_weights_match_refits(cv):
    x, y, z, _ = ref.table(n=40)
    rng = np.random.default_rng(0)
    cores, weights = [ref.random_effect(rng, 2) / 20, np.zeros((2, 2))], rng.integers(0, 3, 40)
    kernel = kernels.RBF(1.5)
    grid = jshort.sweep(
        kernel, x, y, subspaces.covariates(z), 0.1, cores=cores, cv=cv, sample_weight=weights
    )
    for k, core in enumerate(cores):

        def refit(train, test, core=core):
            a = np.repeat(train, weights[train])
            return ref.shorted_ridge(ref.rbf(1.5), x[a], y[a], z[a], x[test], core, 0.1)

        rows, expected = pooled(splits(40, 40) if cv == "loo" else cv, refit)
        assert_allclose(
            grid.loss[0, 0, k],
            np.average((expected - y[rows]) ** 2, weights=weights[rows]),
            rtol=1e-6,
        )


@pytest.mark.parametrize(
    "kernel", [kernels.RBF(1.5), kernels.Separable(kernels.RBF(1.5), [[1, 0.5], [0.5, 2]])]
)
def test_any_subspace_and_kernel_match_fit_on_each_fold(kernel):
    x, y, _, new = ref.table(outputs=2)
    subspace, cv = subspaces.principal(1) + subspaces.pairs(new, new + 0.3, 2), splits(60, 3)
    grid = jshort.sweep(kernel, x, y, subspace, 0.1, 0.2, cv)
    rows, expected = pooled(
        cv, lambda a, b: jshort.fit(kernel, x[a], y[a], subspace, 0.2, 0.1).predict(x[b])
    )
    assert_allclose(grid.loss[0, 0, 0], np.mean((expected - y[rows]) ** 2), rtol=1e-6)
    assert grid.leakage is None


@pytest.mark.parametrize(
    ("dtype", "ridge", "rtol"), [(np.float64, 1e-5, 1e-6), (np.float32, 1e-2, 2e-3)]
)
def test_a_long_iteration_is_still_exact(dtype, ridge, rtol):
    x, y, z, _ = ref.table(n=500, d=8)
    cv = splits(500, 5)
    grid = jshort.sweep(
        kernels.RBF(2.5),
        x.astype(dtype),
        y.astype(dtype),
        subspaces.covariates(z),
        [ridge, 1],
        [0],
        cv,
    )
    rows, expected = pooled(
        cv, lambda a, b: ref.shorted_ridge(ref.rbf(2.5), x[a], y[a], z[a], x[b], lam=ridge)
    )
    assert grid.loss.dtype == dtype
    assert_allclose(grid.loss[0, 0, 0], np.mean((expected - y[rows]) ** 2), rtol=rtol)


@pytest.mark.parametrize("cv", [5, "loo"])
def test_chunks_and_jit_change_nothing(cv):
    x, y, z, _ = ref.table()

    def run(y, **options):
        candidates = [kernels.RBF(1.0), kernels.RBF(2.0)]
        return jshort.sweep(candidates, x, y, subspaces.covariates(z), RIDGES, KEEPS, cv, **options)

    reports, whole = [], run(y)
    chunked = run(y, memory=1.5e5 if cv == 5 else 1e4, progress=lambda *a: reports.append(a))
    assert len(reports) > 4 and reports[-1][0] == reports[-1][1] == len(reports) - 1
    for other in (chunked, jax.jit(run)(y)):
        assert_allclose(other.loss, whole.loss, rtol=1e-7)
        assert_allclose(other.leakage, whole.leakage, atol=1e-7)
