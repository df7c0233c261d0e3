import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

import jshort
from jshort import kernels, subspaces
from tests import reference as ref

SPACES = {
    "dual": (kernels.RBF(1.5), ref.rbf(1.5), 4),
    "dual, many features": (kernels.RBF(6.0), ref.rbf(6.0), 40),
    "primal": (kernels.Linear(), ref.linear, 4),
    "more features than rows": (kernels.Linear(), ref.linear, 90),
    "feature map": (kernels.FeatureMap(jnp.tanh), lambda a, b: np.tanh(a) @ np.tanh(b).T, 4),
}
every_space = pytest.mark.parametrize(("kernel", "dense", "d"), SPACES.values(), ids=SPACES)
both_spaces = pytest.mark.parametrize(
    "kernel", [kernels.RBF(1.5), kernels.Linear()], ids=["dual", "primal"]
)


def covariance(predictions, z):
    return (z - z.mean(0)).T @ np.asarray(predictions) / len(z)


@every_space
@pytest.mark.parametrize(("intercept", "outputs"), [(True, None), (False, 3)])
def test_any_core_matches_the_dense_shorted_solve(kernel, dense, d, intercept, outputs):
    x, y, z, new = ref.table(d=d, outputs=outputs)
    problem = jshort.prepare(kernel, x, y, subspaces.covariates(z), 0.1, intercept)
    for core in (
        np.zeros((2, 2)),
        np.eye(2),
        0.01 * ref.random_effect(np.random.default_rng(0), 2),
    ):
        expected = ref.shorted_ridge(dense, x, y, z, new, core, 0.1, intercept)
        assert_allclose(problem.solve(core).predict(new), expected, atol=1e-8, rtol=0)


@both_spaces
def test_a_core_that_mixes_null_directions_matches_the_dense_solve(kernel):
    x, y, z, new = ref.table()
    labels = np.digitize(z[:, 0], [-0.5, 0.5])
    core = ref.random_effect(np.random.default_rng(1), 3)
    problem = jshort.prepare(kernel, x, y, subspaces.groups(labels))
    expected = ref.shorted_ridge(
        lambda a, b: np.array(kernel(a, b)), x, y, ref.one_hot(labels), new, core
    )
    assert problem.rank == 3
    assert_allclose(problem.solve(core).predict(new), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "peer"),
    [
        (kernels.RBF(2.0), {"kernel": "rbf", "gamma": 1 / 8}),
        (kernels.Linear(), {"kernel": "linear"}),
    ],
)
def test_keeping_everything_is_scikit_learns_kernel_ridge(kernel, peer):
    x, y, z, new = ref.table()
    weights = np.random.default_rng(0).uniform(0.1, 3, len(x))
    model = jshort.fit(
        kernel, x, y, subspaces.covariates(z), 1.0, 0.2, False, sample_weight=weights
    )
    expected = KernelRidge(alpha=0.2, **peer).fit(x, y, weights).predict(new)
    assert_allclose(model.predict(new), expected, atol=1e-8)


@every_space
def test_keep_is_the_share_of_the_training_covariance_that_is_left(kernel, dense, d):
    x, y, z, _ = ref.table(d=d)
    problem = jshort.prepare(kernel, x, y, subspaces.covariates(z), 0.1)
    plain = covariance(problem.keep(1).predict(x), z)
    assert np.abs(plain).max() > 0.5
    for share in (0.0, 0.3):
        assert_allclose(covariance(problem.keep(share).predict(x), z), share * plain, atol=1e-10)


@both_spaces
def test_a_whole_weight_repeats_a_row_and_zero_drops_it(kernel):
    x, y, z, new = ref.table()
    counts = np.random.default_rng(0).integers(0, 3, len(x))
    rows = np.repeat(np.arange(len(x)), counts)

    def subspace(z):
        return subspaces.covariates(z[:, 0], given=z[:, 1]) + subspaces.principal(1)

    weighted = jshort.fit(kernel, x, y, subspace(z), sample_weight=counts)
    repeated = jshort.fit(kernel, x[rows], y[rows], subspace(z[rows]))
    assert_allclose(weighted.predict(new), repeated.predict(new), atol=1e-9)


@pytest.mark.parametrize(
    "make", [kernels.RBF, lambda s: s * kernels.Linear()], ids=["dual", "primal"]
)
def test_gradients_match_finite_differences(make):
    x, y, z, new = ref.table(n=20, d=6)
    labels = np.arange(20) % 3
    core = 0.05 * np.eye(5) + 0.1 * ref.random_effect(np.random.default_rng(0), 5)

    @jax.jit
    def predict(core, ridge, scale, x, y, z, new, moved):
        subspace = (
            subspaces.covariates(z) + subspaces.groups(labels) + subspaces.pairs(x[:6], moved, 1)
        )
        return jshort.prepare(make(scale), x, y, subspace, ridge).solve(core).predict(new)

    arguments = (core, 0.3, 2.0, x, y, z[:, 0], new, new[:6])
    check_grads(predict, arguments, 1, eps=1e-6, atol=1e-6, rtol=1e-6)


def test_second_derivatives_match_finite_differences():
    x, y, _, new = ref.table(n=12, d=2)
    subspace = subspaces.groups(np.arange(12) % 3)

    def loss(lengthscale, ridge):
        model = jshort.fit(kernels.RBF(lengthscale), x, y, subspace, 0.2, ridge)
        return model.predict(new).sum()

    check_grads(jax.jit(jax.grad(loss, (0, 1))), (1.5, 0.3), 1, ["rev"], eps=1e-6)


def test_vmap_over_ridge_and_keep_matches_a_loop():
    x, y, z, new = ref.table()

    def predict(ridge, keep):
        return jshort.fit(kernels.RBF(1.5), x, y, subspaces.covariates(z), keep, ridge).predict(new)

    ridges, keeps = jnp.array([0.1, 2.0]), jnp.array([0.0, 0.7])
    expected = [predict(*pair) for pair in zip(ridges, keeps, strict=True)]
    assert_allclose(jax.vmap(predict)(ridges, keeps), expected, atol=1e-10)


def test_a_hundred_fits_compile_once():
    x, y, z, _ = ref.table()
    traces = []

    def features(x):
        traces.append(1)
        return x

    kernel = kernels.FeatureMap(features)

    def fit(i):
        labels = np.where(z[:, 0] > 0, f"site {i}", "other")
        jshort.fit(kernel, x, y, subspaces.groups(labels), i / 100, i + 1)

    fit(0)
    first = len(traces)
    for i in range(1, 100):
        fit(i)
    assert len(traces) == first


def test_many_rows_go_through_in_blocks():
    x, y, z, _ = ref.table(n=5000, d=3)
    primal = jshort.fit(kernels.Linear(), x, y, subspaces.covariates(z))
    centred, c = x - x.mean(0), np.linalg.qr(x.T @ (z - z.mean(0)), "complete")[0][:, 2:]
    weights = c @ np.linalg.solve(c.T @ centred.T @ centred @ c + 1, c.T @ centred.T @ y)
    assert_allclose(primal.weights, weights, atol=1e-10)

    dual = jshort.fit(kernels.RBF(1.0), x[:400], y[:400], subspaces.covariates(z[:400]))
    expected = ref.shorted_ridge(ref.rbf(1.0), x[:400], y[:400], z[:400], x)
    assert_allclose(dual.predict(x), expected, atol=1e-8)
    assert_allclose(jax.jit(jshort.Model.predict)(dual, x), expected, atol=1e-8)
    many = jax.ShapeDtypeStruct((200_000, 3), float)
    memory = jax.jit(jshort.Model.predict).lower(dual, many).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 200_000 * 400 * 8 / 20


@both_spaces
def test_any_kind_of_array_gives_the_same_model(kernel):
    rng = np.random.default_rng(0)
    x, y, z = rng.integers(0, 200, (30, 3)), rng.integers(0, 5, 30), rng.random(30) > 0.5

    def predict(x, y, z):
        return jshort.fit(kernel, x, y, subspaces.covariates(z)).predict(x)

    expected = predict(x * 1.0, y * 1.0, z * 1.0)
    frozen = np.asfortranarray(x * 1.0)
    frozen.setflags(write=False)
    for arrays in (
        (x.astype(np.uint8), y, z),
        (x.tolist(), y.tolist(), z.tolist()),
        (frozen, y, z),
    ):
        assert_allclose(predict(*arrays), expected, atol=1e-12)


def test_a_model_does_not_change_with_the_array_that_it_was_fitted_on():
    x, y, z, new = ref.table(n=4096 // 8)
    buffer = np.zeros(x.size + 8)
    aligned = buffer[-buffer.ctypes.data % 64 // 8 :][: x.size].reshape(x.shape)
    aligned[:] = x
    model = jshort.prepare(kernels.RBF(1.0), aligned, y, subspaces.covariates(z)).keep(0.0)
    before = np.array(model.predict(new))
    aligned[:] = 0
    assert_allclose(model.predict(new), before)


@every_space
def test_float32_follows_its_inputs_and_agrees_with_float64(kernel, dense, d):
    x, y, z, new = ref.table(n=80, d=d)
    labels = np.digitize(z[:, 0], [-0.5, 0.5])
    x32, y32 = x.astype(np.float32), y.astype(np.float32)
    predictions = jshort.fit(kernel, x32, y32, subspaces.groups(labels), ridge=0.01).predict(new)
    chex.assert_type(predictions, jnp.float32)
    expected = ref.shorted_ridge(dense, x, y, ref.one_hot(labels), new, lam=0.01)
    assert_allclose(predictions, expected, atol=2e-3)
