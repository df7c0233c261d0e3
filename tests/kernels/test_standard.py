import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as peers
from sklearn.metrics.pairwise import polynomial_kernel

from jshort import kernels
from tests import reference as ref


def points(d):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(7, d))
    return x, np.vstack([x[:2], rng.normal(size=(3, d))])


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
def test_stationary_kernels_are_scikit_learns(d, nu):
    a, b = points(d)
    for scale in (d**0.5, np.linspace(1, 2, d) * d**0.5):
        kernel = kernels.RBF(scale) if nu == np.inf else kernels.Matern(scale, nu)
        assert_allclose(kernel(a, b), peers.Matern(scale, nu=nu)(a, b), atol=1e-13)


def test_sums_products_and_multiples_combine_gram_matrices():
    a, b = points(3)
    kernel = np.float64(2) * kernels.RBF(1.0) * kernels.Polynomial(3, 0.5) + kernels.Linear() * 3
    expected = 2 * ref.rbf(1.0)(a, b) * polynomial_kernel(a, b, 3, 1, 0.5) + 3 * a @ b.T
    assert_allclose(kernel(a, b), expected, atol=1e-12)


@pytest.mark.parametrize("d", [1, 40])
def test_close_rows_far_from_the_origin_keep_their_distance_in_float32(d, float32):
    x = np.zeros((3, d))
    x[1:] = 5000.0
    x[2, 0] += 0.5
    assert_allclose(kernels.RBF(1.0)(x, x)[1, 2], np.exp(-0.125), rtol=1e-6)


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize(("nu", "order"), [(0.5, 1), (1.5, 2), (2.5, 2)])
def test_matern_derivatives_are_right_at_duplicate_rows(d, nu, order):
    a, b = points(d)
    gram = jax.jit(lambda scale, a: kernels.Matern(scale, nu)(a, b))
    check_grads(gram, (d**0.5, a), order, ["rev"], eps=1e-5, atol=1e-3, rtol=1e-3)


def test_a_feature_map_takes_inputs_of_any_shape_in_batches():
    images = np.random.default_rng(0).normal(size=(10, 3, 3))
    kernel = kernels.FeatureMap(lambda x: jnp.tanh(x).sum(2), kernels.RBF(2.0), batch_size=4)
    features = np.tanh(images).sum(2)
    assert_allclose(kernel(images, images), ref.rbf(2.0)(features, features), atol=1e-13)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (kernels.Matern(1.0, 2), "nu must be 0.5, 1.5 or 2.5"),
        (kernels.Polynomial(1.5), "degree must be a whole number"),
        (-1 * kernels.RBF(1.0), "scale must be positive"),
        (kernels.FeatureMap(lambda x: x.sum(0)), "one row for each input"),
    ],
)
def test_a_bad_kernel_names_its_fault(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(*points(3))
