import pickle

import jax
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jshort import solvers
from jshort.sklearn import ShortedKernelRidge
from tests import reference
from tests.sklearn.tables import NEW, TRAIN

X, Y, SITE = TRAIN
Z = reference.one_hot(SITE)
RBF = reference.rbf(2**0.5)  # The default gamma, for four features.


def dense(x=X, y=Y, z=Z, new=NEW.x, keep=0.0, **options):
    return reference.kept_ridge(RBF, x, y, z, new, keep, **options)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "polynomial", "linear", "cosine"])
@pytest.mark.parametrize("gamma", [None, 0.1])
def test_keeping_everything_is_kernel_ridge(kernel, gamma):
    shared = {"alpha": 0.3, "kernel": kernel, "gamma": gamma, "degree": 2, "coef0": 0.5}
    weights = np.linspace(0.5, 2, len(X))
    ours = ShortedKernelRidge(keep=1, fit_intercept=False, **shared).fit(X, Y, weights)
    assert_allclose(ours.predict(X), KernelRidge(**shared).fit(X, Y, weights).predict(X), atol=1e-7)


@pytest.mark.parametrize("keep", [0, 0.3, 1])
def test_it_equals_the_dense_shorted_solve(keep):
    model = ShortedKernelRidge(alpha=0.2, keep=keep).fit(X, Y, nuisance=SITE)
    assert_allclose(model.predict(NEW.x), dense(keep=keep, lam=0.2), atol=1e-8)


def test_what_is_given_is_not_removed():
    model = ShortedKernelRidge().fit(X, Y, nuisance=SITE, given=X[:, 0])
    assert_allclose(model.predict(NEW.x), dense(given=X[:, 0]), atol=1e-8)


def test_whole_weights_are_repeated_rows():
    counts = np.arange(len(X)) % 3
    repeated = (np.repeat(a, counts, axis=0) for a in (X, Y, Z))
    model = ShortedKernelRidge().fit(X, Y, counts, nuisance=SITE)
    assert_allclose(model.predict(NEW.x), dense(*repeated), atol=1e-8)


def test_the_solver_is_used():
    def predict(solver):
        return ShortedKernelRidge(solver=solver).fit(X, Y, nuisance=SITE).predict(NEW.x)

    def nystrom(a, b):
        return RBF(a, X[:20]) @ np.linalg.solve(RBF(X[:20], X[:20]), RBF(X[:20], b))

    assert_allclose(predict(solvers.CG()), dense(), atol=1e-6)
    expected = reference.shorted_ridge(nystrom, X, Y, Z, NEW.x)
    assert_allclose(predict(solvers.Nystrom(X[:20])), expected, atol=1e-7)


def test_pickle_and_clone_keep_64_bits_and_leave_jax_alone():
    options = dict(jax.config.values)
    model = ShortedKernelRidge(nuisance_columns="site").fit(TRAIN.frame, Y)
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(TRAIN.frame, Y)):
        assert_array_equal(copy.predict(NEW.frame), model.predict(NEW.frame))
        assert_allclose(copy.predict(NEW.frame), dense(), atol=1e-8)
    assert jax.config.values == options


def test_a_search_over_a_pipeline_routes_each_folds_nuisance():
    frame, keeps = TRAIN.frame, [0.0, 0.5]
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), ShortedKernelRidge())

    def scores(jobs):
        search = GridSearchCV(pipeline, {"shortedkernelridge__keep": keeps}, cv=2, n_jobs=jobs)
        with sklearn.config_context(enable_metadata_routing=True):
            search.fit(frame.drop(columns="site"), Y, nuisance=frame["site"])
        return search.cv_results_["mean_test_score"]

    def by_hand(keep, train, test):
        x = StandardScaler().fit(X[train]).transform(X)
        return r2_score(Y[test], dense(x[train], Y[train], Z[train], x[test], keep))

    expected = [np.mean([by_hand(keep, *split) for split in KFold(2).split(X)]) for keep in keeps]
    assert_allclose(scores(1), expected, atol=1e-8)
    assert_allclose(scores(2), expected, atol=1e-8)


def test_nuisance_columns_need_no_routing():
    search = GridSearchCV(ShortedKernelRidge(nuisance_columns="site"), {"alpha": [1, 1e3]}, cv=2)
    assert_allclose(search.fit(TRAIN.frame, Y).predict(NEW.frame), dense(), atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha must be positive"),
        ({"gamma": -1}, "gamma must be positive"),
        ({"keep": 2}, r"keep must lie in \[0, 1\]"),
        ({"kernel": "sigmoid"}, "kernel must be 'rbf'"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ShortedKernelRidge(**options).fit(X, Y, nuisance=SITE)
