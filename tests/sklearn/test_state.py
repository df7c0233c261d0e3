"""What an estimator holds after a fit that failed, and after one with an unusual kernel."""

import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from jshort import kernels
from jshort.sklearn import NuisanceEraser, ShortedKernelRidge
from tests.sklearn.tables import NEW, TRAIN


@pytest.mark.parametrize(
    ("kind", "method"), [(ShortedKernelRidge, "predict"), (NuisanceEraser, "transform")]
)
def test_a_fit_that_fails_changes_nothing(kind, method):
    estimator, spoiled = kind(nuisance_columns="site"), TRAIN.frame.iloc[:, ::-1].assign(a=np.nan)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(spoiled, TRAIN.y)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)

    expected = getattr(estimator.fit(TRAIN.frame, TRAIN.y), method)(NEW.frame)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(spoiled, TRAIN.y)
    assert_array_equal(getattr(estimator, method)(NEW.frame), expected)


def test_a_kernel_may_hold_a_random_key():
    kernel = kernels.FeatureMap(Partial(lambda key, x: x, jax.random.key(0)))
    keyed, plain = (
        ShortedKernelRidge(kernel=k).fit(TRAIN.x, TRAIN.y, nuisance=TRAIN.site).predict(NEW.x)
        for k in (kernel, "linear")
    )
    assert_allclose(keyed, plain)


def test_a_batch_without_weight_adds_nothing_to_an_eraser():
    x, _, site = TRAIN
    eraser = NuisanceEraser().partial_fit(x[:9], sample_weight=np.zeros(9), nuisance=site[:9])
    expected = NuisanceEraser().fit_transform(x, nuisance=site)
    assert_allclose(eraser.partial_fit(x, nuisance=site).transform(x), expected)


@pytest.mark.parametrize("unit", [1e-22, 1e19])
def test_the_eraser_refuses_features_that_float32_cannot_square(unit):
    with pytest.raises(ValueError, match="column 0 of X is too large or small"):
        NuisanceEraser().fit((unit * TRAIN.x).astype(np.float32), nuisance=TRAIN.site)
