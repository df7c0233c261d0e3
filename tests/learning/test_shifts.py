"""Graded pairs, pooling and the learned ridge, against fits that really leave each row out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, losses, solvers, subspaces
from jshort.learning import search
from jshort.learning.held_out import HeldOut, checked_loss
from jshort.learning.job import Job
from jshort.learning.judges import LeftOut
from jshort.learning.refitting import Refit
from jshort.learning.removal import Keep
from jshort.ridge.method import Method
from jshort.solvers.data import Data
from tests import reference as ref
from tests.learning.test_strengths import X_VAL, Y_VAL, X, Y, error

LINEAR = kernels.Linear()
SPACES = {
    "dual": (kernels.RBF(4.0), ref.rbf(4.0), 5),
    "primal": (LINEAR, ref.linear, 5),
    "wide": (LINEAR, ref.linear, 40),
}


def instruments(features, n=30, seed=0, noise=0.1):
    """Samples as two instruments see them. The second adds an offset, and a gain to one feature."""
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(n, features))
    second = first + np.linspace(0.5, 1, features) + 0.05 * rng.normal(size=first.shape)
    second[:, 0] *= 1.3
    return first, second, first[:, :4] @ [1, -1, 2, 0.5] + noise * rng.normal(size=n)


def pair_weight(result, part, rows, count):
    return np.exp(result.removal.log_odds[part]) * rows / count


@pytest.mark.parametrize("space", SPACES)
def test_without_labels_the_loss_is_that_of_rows_and_pairs_that_are_really_left_out(space):
    kernel, dense, features = SPACES[space]
    (x, _, y), (a, b, _) = instruments(features), instruments(features, 11, seed=1)
    weights, sides = np.linspace(0.5, 2, 30), [(a[:7], b[:7]), (a[7:], a[7:, ::-1])]
    subspace = sum(subspaces.pairs(*side) for side in sides)
    result = jshort.learn(kernel, x, y, subspace, ridge=0.3, sample_weight=weights)

    def fit(new, row=None, pair=(None, None)):
        kept, pairs = np.arange(30) != row, []
        for j, (before, after) in enumerate(sides):
            used = np.arange(len(before)) != (pair[1] if pair[0] == j else None)
            weight = pair_weight(result, j, weights.sum(), len(before))
            pairs.append((before[used], after[used], weight, np.zeros(used.sum())))
        return ref.with_extra_rows(dense, x[kept], y[kept], new, 0.3, weights[kept], pairs)

    assert_allclose(result.model.predict(b), fit(b), atol=1e-8)
    assert_allclose(result.path.predict(b)[-1], fit(b), atol=1e-8)
    assert_allclose(result.problem.path(result.effects).predict(b)[-1], fit(b), atol=1e-6)
    moves = [
        np.diff(fit(np.array(points), pair=(j, i)))[0]
        for j, side in enumerate(sides)
        for i, points in enumerate(zip(*side, strict=True))
    ]
    errors = np.array([fit(x[i : i + 1], row=i)[0] - y[i] for i in range(30)])
    expected = np.average(errors**2, weights=weights) + np.mean(np.square(moves))
    assert_allclose(result.loss, expected, rtol=1e-7)
    plain = result.problem.keep(1)
    for kept, (before, after) in zip(result.keep, sides, strict=True):
        was, now = (m.predict(before) - m.predict(after) for m in (plain, result.model))
        assert_allclose(kept, now @ was / (was @ was), atol=1e-7)


@pytest.mark.parametrize(
    ("space", "count", "intercept"),
    [("dual", 9, True), ("primal", 9, True), ("primal", 4, False), ("wide", 9, True)],
)
def test_pooled_rows_are_extra_rows_and_are_judged_by_fits_without_them(space, count, intercept):
    kernel, dense, features = SPACES[space]
    (x, _, y), (_, new, labels) = instruments(features), instruments(features, count, seed=2)
    stop = jshort.EarlyStopping(x[:5] + 1, y[:5])
    subspace = subspaces.covariates(x[:, 4])
    result = jshort.learn(
        kernel,
        x,
        y,
        subspace,
        (new, labels),
        0.3,
        intercept=intercept,
        early_stopping=stop,
        steps=9,
    )
    shorted = ref.shorted_kernel(dense, x, ref.standardised(x[:, 4]), np.asarray(result.core))

    def fit(at, without=None):
        kept = np.arange(count) != without
        weights = np.r_[np.ones(30), np.full(kept.sum(), result.weight)]
        rows, targets = np.vstack([x, new[kept]]), np.r_[y, labels[kept]]
        return ref.with_extra_rows(shorted, rows, targets, at, 0.3, weights, (), intercept)

    assert_allclose(result.model.predict(x + 1), fit(x + 1), atol=1e-8)
    assert_allclose(result.problem.at(x + 1).predict(result.model), fit(x + 1), atol=1e-8)
    errors = [fit(new[i : i + 1], i)[0] - labels[i] for i in range(count)]
    assert_allclose(result.loss, np.mean(np.square(errors)), rtol=1e-7)
    assert_allclose(result.stopping_losses.min(), np.mean((fit(stop.x) - stop.y) ** 2), rtol=1e-7)
    now, was = (np.cov(m.predict(x), x[:, 4])[0, 1] for m in (result.model, result.problem.keep(1)))
    assert_allclose(result.keep, [now / was], rtol=1e-6)


def test_a_row_with_coupled_outputs_is_left_out_whole():
    (x, _, y), (_, new, labels) = instruments(5), instruments(5, 6, seed=2)
    y, labels = np.c_[y, y + x[:, 1]], np.c_[labels, labels + new[:, 1]]
    kernel = kernels.Separable(kernels.RBF(4.0), np.array([[1, 0.8], [0.8, 1]]))
    result = jshort.learn(kernel, x, y, None, (new, labels), 0.3)
    rows, targets, errors = np.vstack([x, new]), np.vstack([y, labels]), []
    for i in range(30, 36):
        weights = np.r_[np.ones(30), np.full(6, result.weight)] * (np.arange(36) != i)
        model = jshort.fit(kernel, rows, targets, None, ridge=0.3, sample_weight=weights)
        errors.append(model.predict(rows)[i] - targets[i])
    assert_allclose(result.loss, np.mean(np.square(errors)), rtol=1e-7)


def test_pooling_under_nystrom_is_the_weighted_fit_on_the_same_landmarks():
    (x, _, y), (_, new, labels) = instruments(5), instruments(5, 12, seed=2)
    options = {"ridge": 0.3, "solver": solvers.Nystrom(x[:8])}
    result = jshort.learn(kernels.RBF(4.0), x, y, None, (new, labels), **options)
    weights, both = (
        np.r_[np.ones(30), np.full(12, result.weight)],
        (np.r_[x, new], np.r_[y, labels]),
    )
    expected = jshort.fit(kernels.RBF(4.0), *both, None, sample_weight=weights, **options)
    assert_allclose(result.model.predict(x + 1), expected.predict(x + 1), atol=1e-8)


def test_pairs_of_a_smooth_kernel_can_be_removed_entirely():
    moved = X[:100] + np.outer(X_VAL[:, 0], [0, 1, 0, 0])
    problem = jshort.prepare(kernels.RBF(8.0), X, Y, subspaces.pairs(X[:100], moved))
    was, now = (m.predict(moved) - m.predict(X[:100]) for m in map(problem.keep, (1, 0)))
    assert np.abs(now).max() < 1e-4 * np.abs(was).max()


def test_the_gradient_of_the_unlabelled_loss_in_the_kernel_matches_finite_differences():
    (x, _, y), (a, b, _) = instruments(5, 14), instruments(5, 6, seed=1)
    network = jax.tree_util.Partial(lambda w, x: jax.nn.tanh(x @ w), x[:5, :3] / 3)
    method, data = Method(kernels.FeatureMap(network)), Data.checked(x, y, subspaces.pairs(a, b))
    rows, train = HeldOut.training(data, checked_loss(None, y, y)), {"strengths", "kernel", "ridge"}
    objective = Refit(
        Job(method, data, jnp.array(0.5), rows, None, Keep(0.0), LeftOut, frozenset(train), False)
    )
    check_grads(jax.jit(lambda p: objective(p, 0)[0]), (objective.initial(),), 1, ["rev"], eps=1e-6)


def spectra(seed):
    """Smooth curves, whose useful part is far fainter than their level."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 60)
    peaks = np.exp(-(((grid - np.linspace(0.2, 0.8, 4)[:, None]) / 0.15) ** 2))
    amounts = rng.normal(size=(250, 4)) * [1, 1, 1, 1e-3]
    first, second = amounts @ peaks + 2e-5 * rng.normal(size=(2, 250, 60))
    second += (0.05 + 0.02 * rng.normal(size=(250, 1))) * grid**2
    return first, second, 1e3 * amounts[:, 3]


@pytest.fixture(scope="module")
def transfer():
    first, second, y = spectra(0)
    with jax.enable_x64(False):
        return jshort.learn(
            LINEAR, first[:40], y[:40], subspaces.pairs(first[40:50], second[40:50])
        )


def test_a_default_call_in_float32_finds_a_ridge_that_only_float64_can_reach(transfer):
    _, second, y = spectra(0)
    assert error(transfer.model, second[50:], y[50:]) < 0.01
    assert error(transfer.problem.keep(1), second[50:], y[50:]) > 1
    assert transfer.ridge < 1e-4 and not transfer.limited
    assert transfer.model.predict(second).dtype == transfer.keep.dtype == np.float32


def test_where_float64_is_no_way_out_the_user_is_told(float32):
    first, _, y = spectra(0)
    kernel = kernels.FeatureMap(lambda x: x[:, ::6])
    with pytest.warns(RuntimeWarning, match="the least ridge that float32 can reach"):
        assert jshort.learn(kernel, first[:40], y[:40], None).limited


def test_the_comparison_shows_that_pairs_helped(transfer):
    table = transfer.compare()
    assert list(table.index) == ["this model", "plain", "all shorted"]
    assert_allclose(table.rmse**2, table.loss)
    assert_allclose(table.loss["this model"], transfer.loss, rtol=1e-6)
    assert transfer.loss < table.loss["plain"] / 50


def test_the_comparison_is_of_the_fits_that_it_names():
    subspace = subspaces.covariates(X[:, 1])
    result = jshort.learn(LINEAR, X, Y, subspace, (X_VAL[:8], Y_VAL[:8]), 0.5)
    loss, (x, y) = result.compare().loss, (X_VAL[:8], Y_VAL[:8])
    assert_allclose(loss["plain"], error(result.problem.keep(1), x, y))
    assert_allclose(loss["all shorted"], error(result.problem.keep(0), x, y))
    others = ~np.eye(8, dtype=bool)
    alone = [ref.ridge(ref.linear, x[rest], y[rest], x[~rest], 0.5)[0] for rest in others]
    assert_allclose(loss["validation rows alone"], np.mean((alone - y) ** 2))
    assert_allclose(loss["pooled"], jshort.learn(LINEAR, X, Y, None, (x, y), 0.5).loss)


def test_the_ridge_from_a_sample_of_the_rows_is_about_as_good_as_any(monkeypatch):
    monkeypatch.setattr(search, "MOST_ROWS", 150)
    x, y, _, _ = ref.table(n=1000)
    y += 0.3 * np.random.default_rng(1).normal(size=1000)
    result = jshort.learn(kernels.RBF(2.0), x[:400], y[:400], None)
    fits = {
        r: ref.ridge(ref.rbf(2.0), x[:400], y[:400], x[400:], r) for r in np.logspace(-4, 2, 13)
    }
    best = min(np.mean((fit - y[400:]) ** 2) for fit in fits.values())
    assert error(result.model, x[400:], y[400:]) < 1.02 * best


def test_the_default_call_ignores_units_and_runs_under_jit():
    def learned(x, y, x_val, y_val):
        result = jshort.learn(LINEAR, x, y, subspaces.covariates(X[:, 1]), (x_val, y_val))
        return result.model.predict(x_val)

    expected = learned(X, Y, X_VAL[:8], Y_VAL[:8])
    scaled = 1e-5 * X + 1, 1e6 * Y, 1e-5 * X_VAL[:8] + 1, 1e6 * Y_VAL[:8]
    assert_allclose(jax.jit(learned)(*scaled) / 1e6, expected, atol=1e-6)


@pytest.mark.parametrize("rank", [None, 1])
def test_removal_goes_beyond_full_when_the_link_is_reversed(rank):
    reversed_link = X_VAL + np.outer(-Y_VAL - 0.9 * X_VAL[:, 1], [0, 1, 0, 0])
    subspace = subspaces.pairs(X[:20], X[:20] + np.outer(X_VAL[:20, 2], [0, 1, 0, 0]), rank)
    result = jshort.learn(LINEAR, X, Y, subspace, (reversed_link, Y_VAL), 1.0, pool=False)
    weights = result.model.weights[1] / result.problem.keep(1).weights[1]
    assert_allclose(result.keep, [weights], rtol=1e-8)
    plain, shorted = (result.problem.keep(share).predict(reversed_link) for share in (1, 0))
    best = np.linalg.lstsq((plain - shorted)[:, None], Y_VAL - shorted)[0]
    assert best[0] < -0.05
    assert_allclose(result.keep, best, atol=1e-3)


def test_the_loss_for_classes_is_cross_entropy_at_the_best_temperature():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=40)
    scores, shares = np.eye(3)[labels] + rng.normal(size=(40, 3)), (40 * np.eye(3) + 2 / 3) / 42
    best = scipy.optimize.minimize_scalar(
        lambda b: -np.sum(shares[labels] * scipy.special.log_softmax(b * scores, axis=1)) / 40
    )
    for scale in (1e-6, 1, 50):
        loss = losses.cross_entropy(scale * scores + 0.3, labels, temperature=None)
        assert_allclose(loss.mean(), best.fun, rtol=1e-8)
    worst = jax.jit(losses.worst_group(labels, lambda *a: losses.cross_entropy(*a, None)))
    check_grads(lambda s: worst(s, labels), (scores,), 1, ["rev"])


def test_classes_get_that_loss_by_default_and_under_the_worst_group():
    y, labels, groups = 1.0 * (Y > 0), 1.0 * (Y_VAL > 0), X_VAL[:, 1] > 0
    for loss, reduce in [(None, np.mean), (losses.worst_group(groups), None)]:
        subspace, options = subspaces.covariates(X[:, 1]), {"loss": loss, "pool": False}
        result = jshort.learn(LINEAR, X, y, subspace, (X_VAL, labels), 1.0, steps=5, **options)
        rows = losses.cross_entropy(result.model.predict(X_VAL), labels, None)
        expected = rows.mean() if reduce else max(rows[groups].mean(), rows[~groups].mean())
        assert_allclose(result.loss, expected)


@pytest.mark.parametrize(
    ("subspace", "options", "message"),
    [
        (None, {"ridge": 1.0}, "nothing to learn"),
        (None, {"ridge": 1.0, "validation": (X_VAL, Y_VAL), "pool": False}, "nothing to learn"),
        (subspaces.covariates(X[:, 1]), {}, "without validation rows there is nothing to learn"),
        (subspaces.pairs(X, -X, 2), {}, "with no rank"),
        (subspaces.pairs(X, -X), {"train": "effects"}, "must include 'strengths'"),
        (None, {"validation": (X_VAL, X_VAL), "loss": lambda p, y: p}, "pass pool=False"),
        (None, {"validation": (np.ones((5001, 4)), np.ones(5001)), "ridge": 1}, "limit of 5,000"),
    ],
)
def test_a_call_that_cannot_learn_says_why(subspace, options, message):
    with pytest.raises(ValueError, match=message):
        jshort.learn(kernels.RBF(1.0), X, Y, subspace, **options)
