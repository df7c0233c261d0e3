import itertools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref

P, RIDGE = 3, 0.2
X, Y, Z, NEW = ref.table(n=15, outputs=P)
_rng = np.random.default_rng(0)
B, SINGULAR = ref.with_spectrum(_rng, [2.0, 1.0, 0.3]), ref.with_spectrum(_rng, [1.0, 1.0, 0.0])
MIX = _rng.normal(size=(4, P * 8))
COUNTS = _rng.integers(0, 3, len(X))


def separable(scalar, coupling):
    return lambda a, b: np.kron(scalar(a, b), coupling)


def features(x, xp=jnp):
    return xp.tanh(x @ MIX).reshape(len(x), P, -1)


SEPARABLE = kernels.Separable(kernels.RBF(1.5), B), separable(ref.rbf(1.5), B)
KERNELS = {
    "separable": SEPARABLE,
    "sum": (
        SEPARABLE[0] + kernels.Separable(kernels.Linear(), SINGULAR),
        lambda a, b: SEPARABLE[1](a, b) + np.kron(a @ b.T, SINGULAR),
    ),
    "feature map": (
        kernels.MatrixFeatureMap(features, P),
        lambda a, b: np.vstack(features(a, np)) @ np.vstack(features(b, np)).T,
    ),
}


def dense_fit(dense, core, outputs, intercept=True, rows=slice(None)):
    coef = np.kron(ref.standardised(Z[rows]), np.eye(P)[:, outputs])
    shorted = ref.shorted_kernel(dense, X[rows], coef, core)
    return ref.ridge(shorted, X[rows], Y[rows], NEW, RIDGE, intercept, P)


@pytest.mark.parametrize(("kernel", "dense"), KERNELS.values(), ids=KERNELS)
def test_a_weighted_fit_that_shorts_some_outputs_matches_the_dense_solve(kernel, dense):
    subspace = subspaces.covariates(Z, outputs=[0, 2])
    problem = jshort.prepare(kernel, X, Y, subspace, RIDGE, sample_weight=COUNTS)
    rows = np.repeat(np.arange(len(X)), COUNTS)
    assert_allclose(kernel(NEW, X), dense(NEW, X), atol=1e-12)
    for core in (np.eye(4), np.zeros((4, 4)), 0.1 * ref.random_effect(np.random.default_rng(0), 4)):
        expected = dense_fit(dense, core, [0, 2], rows=rows)
        assert_allclose(problem.solve(core).predict(NEW), expected, atol=1e-9)

    fitted = np.array(problem.solve(np.zeros((4, 4))).predict(X))[rows]
    covariances = np.abs(ref.standardised(Z[rows]).T @ fitted).max(axis=0)
    assert covariances[[0, 2]].max() < 1e-9 and covariances[1] > 0.01


def test_a_separable_path_on_all_outputs_matches_the_dense_one():
    coupling, rng = SINGULAR, np.random.default_rng(0)
    kernel, dense = kernels.Separable(kernels.RBF(1.5), coupling), separable(ref.rbf(1.5), coupling)
    effects = [ref.random_effect(rng, 2 * P) for _ in range(3)]
    path = jshort.prepare(kernel, X, Y, subspaces.covariates(Z), RIDGE, False).path(effects)
    cores = list(itertools.accumulate(effects, ref.step, initial=np.eye(2 * P)))
    expected = [dense_fit(dense, core, slice(None), False) for core in cores]
    assert_allclose(path.predict(NEW), expected, atol=1e-9)

    coef = np.kron(ref.standardised(Z), np.eye(P))
    grams = np.array([ref.shorted_kernel(dense, X, coef, core)(X, X) for core in cores])
    assert_allclose(path.grams(), grams, atol=1e-10)
    values = np.linalg.eigvalsh(grams)
    assert_allclose(path.effective_dimension(), np.sum(values / (values + RIDGE), axis=1))


def loss(lengthscale, coupling, x=X, y=Y, z=Z):
    kernel = kernels.Separable(kernels.RBF(lengthscale), coupling)
    model = jshort.fit(kernel, x, y, subspaces.covariates(z, outputs=[1]), ridge=RIDGE)
    return jnp.sum(model.predict(NEW) ** 2)


def test_the_gradient_at_tied_eigenvalues_matches_dense_finite_differences():
    def dense(lengthscale, coupling):
        return np.sum(dense_fit(separable(ref.rbf(lengthscale), coupling), 0.0, [1]) ** 2)

    eye, h = np.eye(P), 1e-5
    by_lengthscale, by_coupling = jax.jit(jax.grad(loss, (0, 1)))(1.5, eye)
    assert_allclose(by_lengthscale, (dense(1.5 + h, eye) - dense(1.5 - h, eye)) / (2 * h), 1e-6)
    expected = (dense(1.5, eye + h * B) - dense(1.5, eye - h * B)) / (2 * h)
    assert_allclose(np.sum(np.array(by_coupling) * B), expected, 1e-6)


def test_a_separable_fit_and_its_gradient_never_form_the_kronecker_product():
    n = 100
    x, y, z, _ = ref.table(n=n, outputs=P)
    program = str(jax.make_jaxpr(jax.value_and_grad(loss, (0, 1)))(1.5, B, x, y, z))
    shapes = set(re.findall(r"f64\[([\d,]+)\]", program))
    assert n * n <= max(math.prod(map(int, shape.split(","))) for shape in shapes) < (n * P) ** 2


def fit(kernel=SEPARABLE[0], y=Y, outputs=None):
    return jshort.fit(kernel, X, y, subspaces.covariates(Z, outputs=outputs))


BAD = {
    "the kernel has 3 outputs, but y has shape": lambda: fit(y=Y[:, :2]),
    "coupling must be symmetric and positive": lambda: fit(kernels.Separable(kernels.RBF(), -B)),
    "coupling must be 3×3": lambda: fit(kernels.Separable(kernels.RBF(), B[:2])),
    "must be a scalar kernel": lambda: fit(kernels.Separable(SEPARABLE[0], B)),
    "cannot combine kernels with 3 and 1 outputs": lambda: fit(SEPARABLE[0] + kernels.RBF()),
    "this kernel has 3": lambda: fit(outputs=[3]),
    "needs a matrix-valued kernel": lambda: fit(kernels.RBF(), outputs=[0]),
    "outputs must name at least one": lambda: fit(outputs=[]),
    "outputs must be a whole number, at least 0": lambda: fit(outputs=[-1]),
    "outputs must be a whole number, at least 1": lambda: kernels.MatrixFeatureMap(features, 0),
    r"expected features of shape \(n, 3, d\)": lambda: fit(kernels.MatrixFeatureMap(jnp.tanh, P)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()
