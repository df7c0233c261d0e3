import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jshort.sklearn import NuisanceEraser
from tests import reference
from tests.sklearn.tables import NEW, TRAIN

MIX = np.random.default_rng(0).normal(size=(4, 4))
X, SITE = TRAIN.x @ MIX + 3, TRAIN.site
Z = reference.standardised(SITE == "north")


def leace(x, z, new):
    """x − W⁺ P W (x − mean), where W whitens and P projects onto W Cov(x, z)."""
    covariance = np.cov(x.T)
    whiten = reference.power(covariance, -0.5)
    seen = whiten @ x.T @ z
    erase = reference.power(covariance, 0.5) @ seen @ np.linalg.pinv(seen) @ whiten
    return new - (new - x.mean(axis=0)) @ erase.T


def test_the_default_is_leace():
    erased = NuisanceEraser().fit(X, nuisance=SITE).transform(NEW.x)
    assert_allclose(erased, leace(X, Z, NEW.x), atol=1e-7)


def test_without_whitening_it_is_the_orthogonal_projection():
    direction = X.T @ Z / np.linalg.norm(X.T @ Z)
    erased = NuisanceEraser(whiten=False).fit(X, nuisance=SITE).transform(NEW.x)
    assert_allclose(erased, NEW.x - (NEW.x - X.mean(axis=0)) @ direction @ direction.T, atol=1e-10)


def test_what_is_given_is_not_erased():
    given = TRAIN.x[:, 0]
    erased = NuisanceEraser().fit_transform(X, nuisance=SITE, given=given)
    assert_allclose(erased, leace(X, reference.standardised(Z, given), X), atol=1e-7)


def test_whole_weights_are_repeated_rows():
    counts = np.arange(len(X)) % 3
    x, z = np.repeat(X, counts, axis=0), reference.standardised(np.repeat(Z, counts))
    erased = NuisanceEraser().fit(X, sample_weight=counts, nuisance=SITE).transform(X)
    assert_allclose(erased, leace(x, z, X), atol=1e-7)


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("keep", [0, 0.25, 1])
def test_keep_is_the_share_of_covariance_left(keep, whiten):
    erased = NuisanceEraser(keep, whiten).fit_transform(X, nuisance=SITE)
    assert_allclose(erased.T @ Z, keep * X.T @ Z, atol=1e-9)


@pytest.mark.parametrize(
    "x",
    [X @ reference.power(np.cov(X.T), -0.5), X * [1e6, 1, 1e-6, 1], X[:, [0, 0, 1, 2]]],
    ids=["whitened", "mixed units", "duplicate"],
)
def test_awkward_features_are_fully_erased(x):
    erased = NuisanceEraser().fit_transform(x, nuisance=SITE)
    assert_allclose(erased.T @ Z / x.std(axis=0)[:, None], 0, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_dtype_survives_also_through_pickle(dtype):
    x = X.astype(dtype)
    erased = pickle.loads(pickle.dumps(NuisanceEraser().fit(x, nuisance=SITE))).transform(x)
    assert erased.dtype == dtype
    assert_allclose(erased, leace(X, Z, X), atol={2: 2e-2, 4: 2e-3, 8: 1e-7}[x.itemsize])


def test_batches_sorted_by_group_give_the_same_as_one_fit():
    eraser = NuisanceEraser()
    for batch in np.split(np.argsort(SITE)[::-1], 4):
        eraser.partial_fit(X[batch], nuisance=SITE[batch])
    assert_allclose(eraser.transform(NEW.x), leace(X, Z, NEW.x), atol=1e-7)


def test_a_frame_keeps_its_index_and_its_feature_names():
    eraser = NuisanceEraser(nuisance_columns="site").set_output(transform="pandas")
    eraser.fit(TRAIN.frame[["a", "site", "b", "c", "d"]])
    new = NEW.frame.drop(columns="site").rename(index=str)
    erased = eraser.transform(new)
    assert list(erased.columns) == list(eraser.get_feature_names_out()) == list("abcd")
    assert erased.index.equals(new.index)
    assert_allclose(erased, leace(TRAIN.x, Z, NEW.x), atol=1e-7)


def test_a_memory_map_is_erased_from_disk_to_disk_without_a_copy(tmp_path):
    copies = 4000
    np.save(tmp_path / "in.npy", np.tile(X, (copies, 1)))
    x = np.load(tmp_path / "in.npy", mmap_mode="r")
    eraser = NuisanceEraser().fit(x, nuisance=np.tile(Z[:, 0], copies))
    tracemalloc.start()
    erased = eraser.transform_to(x, tmp_path / "out.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert isinstance(erased, np.memmap)
    assert_array_equal(erased, np.load(tmp_path / "out.npy"))
    assert_allclose(erased[-len(X) :], leace(X, Z, X), atol=1e-7)


def test_integers_are_as_ambiguous_two_rows_at_a_time_as_all_at_once():
    x = np.random.default_rng(0).normal(size=(4, 3))
    eraser = NuisanceEraser().partial_fit(x[:2], nuisance=[31, 45])
    with pytest.raises(ValueError, match="holds integers, which could be codes or quantities"):
        eraser.partial_fit(x[2:], nuisance=[52, 45])
    assert eraser.partial_fit(x[2:], nuisance=[31, 45]).statistics_.rows == 4
