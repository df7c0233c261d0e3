import types
from itertools import pairwise
from unittest import mock

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, solvers, subspaces
from jshort._workarounds.memory import aligned_empty
from tests import reference as ref

X, Y, Z, NEW = ref.table(n=700, d=6)
SITE, STAMP = np.repeat(["c", "a", "d", "b"], 175), 1.7e9 + 100 * Z[:, 0]
X = X + (SITE == "a")[:, None]
KERNEL, SOLVER = kernels.RBF(2.0), solvers.Nystrom(X[::28])


def describe(rows):
    return subspaces.groups(SITE[rows], given=STAMP[rows]) + subspaces.principal(1)


def batches(*edges):
    return ((X[a:b], Y[a:b], describe(slice(a, b))) for a, b in pairwise(edges))


@pytest.fixture(scope="module")
def expected():
    return np.asarray(jshort.fit(KERNEL, X, Y, describe(slice(None)), solver=SOLVER).predict(NEW))


def predict(statistics):
    return statistics.prepare().keep(0).predict(NEW)


def test_batches_sorted_by_group_give_the_one_fit(expected):
    reports = []
    statistics = jshort.summarize(
        KERNEL, batches(0, 1, 200, 700), SOLVER, progress=lambda *a: reports.append(a)
    )
    assert statistics.rows == 700 and reports == [(1, None), (2, None), (3, None)]
    assert_allclose(predict(statistics), expected, atol=1e-8)


def test_shards_add_in_any_order_also_in_float32(expected, float32):
    shards = [jshort.summarize(KERNEL, batches(a, a + 350), SOLVER) for a in (350, 0)]
    assert_allclose(predict(sum(shards)), expected, atol=1e-3)


def test_a_memory_mapped_array_on_several_devices_gives_the_one_fit(tmp_path):
    np.save(tmp_path / "x.npy", X)
    x, weights = np.load(tmp_path / "x.npy", mmap_mode="r"), np.arange(700) % 3
    mesh, solver = jax.make_mesh((jax.device_count(),), ("any",)), solvers.Nystrom(25)
    source = jshort.Batches(x, Y, describe(slice(None)), weights, size=400)
    whole = jshort.fit(KERNEL, X, Y, describe(slice(None)), solver=solver, sample_weight=weights)
    assert_allclose(
        predict(jshort.summarize(KERNEL, source, solver, mesh)), whole.predict(NEW), atol=1e-8
    )


def test_explicit_features_need_no_solver():
    statistics = jshort.summarize(
        kernels.Linear(), jshort.Batches(X, Y, subspaces.covariates(Z), size=256)
    )
    assert_allclose(predict(statistics), ref.shorted_ridge(ref.linear, X, Y, Z, NEW), atol=1e-9)
    with pytest.raises(ValueError, match="needs the training rows"):
        statistics.prepare().covariance()


BAD = {
    "need explicit features": lambda: jshort.summarize(KERNEL, batches(0, 9)),
    "landmarks as points": lambda: jshort.summarize(KERNEL, batches(0, 9), solvers.Nystrom(5)),
    "batches has no rows": lambda: jshort.summarize(KERNEL, [], SOLVER),
    "in batch 1, after 200 rows: y contains NaN in row 0": lambda: jshort.summarize(
        KERNEL, [*batches(0, 200), (X, Y * np.nan, None)], SOLVER
    ),
    "in batch 1, after 200 rows: the subspaces differ": lambda: jshort.summarize(
        KERNEL, [*batches(0, 200), (X, Y, None)], SOLVER
    ),
    "differ in their kernel": lambda: sum(
        jshort.summarize(kernels.Matern(2.0, nu), batches(0, 200), SOLVER) for nu in (0.5, 2.5)
    ),
    "such as '1' and 1 differ in type|such as 1 and '1'": lambda: jshort.summarize(
        KERNEL, [(X[:2], Y[:2], subspaces.groups([label] * 2)) for label in (1, "1")], SOLVER
    ),
    "differ in their kernel, landmarks": lambda: sum(
        jshort.summarize(KERNEL, batches(0, 200), solvers.Nystrom(X[i::28])) for i in (0, 1)
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()


def test_a_loader_may_refill_the_same_arrays(expected):
    def refilled():
        x = aligned_empty((256, 6), X.dtype)
        for rows in (slice(256), slice(256, 512), slice(512, 700)):
            x[: len(Y[rows])] = X[rows]
            yield x[: len(Y[rows])], Y[rows], describe(rows)

    assert_allclose(predict(jshort.summarize(KERNEL, refilled(), SOLVER)), expected, atol=1e-8)


def test_statistics_keep_their_origins_and_levels_through_jit(expected):
    edges, same = (0, 175, 350, 525, 700), jax.jit(lambda statistics: statistics)
    shards = [same(jshort.summarize(KERNEL, [batch], SOLVER)) for batch in batches(*edges)]
    assert_allclose(predict(sum(shards)), expected, atol=1e-8)


def test_statistics_are_not_added_on_the_scale_of_an_earlier_call():
    x, y, z, _ = ref.table()
    summary = jax.jit(lambda z: jshort.summarize(kernels.Linear(), [(x, y, z)]))
    with pytest.raises(ValueError, match="leave their units behind"):
        summary(subspaces.covariates(z)) + summary(subspaces.covariates(z + 100))


def test_a_mesh_over_only_some_processes_is_refused():
    devices = np.array([types.SimpleNamespace(process_index=i) for i in range(2)])
    mesh = types.SimpleNamespace(is_multi_process=True, devices=devices)
    with (
        mock.patch("jax.process_count", return_value=3),
        pytest.raises(ValueError, match="2 of the 3"),
    ):
        jshort.summarize(kernels.Linear(), [], mesh=mesh)
