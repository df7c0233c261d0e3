import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import jshort
from jshort import kernels, losses, subspaces
from jshort.learning.held_out import HeldOut
from jshort.learning.job import Job
from jshort.learning.judges import Apart
from jshort.learning.refitting import refit_for
from jshort.learning.removal import Keep
from jshort.ridge.method import Method
from jshort.solvers.data import Data
from tests import reference as ref
from tests.learning.test_strengths import AS_GIVEN, CANDIDATES, X_VAL, Y_VAL, X, Y, error, shortcut

VALIDATION = X_VAL, Y_VAL


@pytest.mark.parametrize(
    ("kernel", "train"),
    [
        (kernels.Linear(), {"effects", "directions"}),
        (kernels.RBF(2.0), {"directions", "ridge"}),
        (
            2.0 * kernels.Matern(np.ones(4), 2.5) + kernels.Polynomial(2),
            {"strengths", "kernel", "ridge"},
        ),
    ],
)
def test_gradients_of_each_trainable_part_match_finite_differences_under_jit_and_vmap(
    kernel, train
):
    x, y, _, new = ref.table(n=20)
    data = Data.checked(x, y, subspaces.groups(np.arange(20) % 3))
    rows = HeldOut.checked("validation", data, (new, new[:, 0]), None)
    ridge, keep = jnp.array(0.5), Keep(jnp.array(0.2))
    job = Job(Method(kernel), data, ridge, rows, None, keep, Apart, frozenset(train), False)
    objective = refit_for(job)
    two = jax.tree.map(lambda a: jnp.stack([a, a + 0.1]), objective.initial())
    check_grads(jax.jit(jax.vmap(lambda p: objective(p, 0)[0])), (two,), 1, ["rev"], eps=1e-6)


def test_effects_remove_one_direction_of_a_part_where_a_strength_cannot():
    both = subspaces.directions(np.array([[1, 1], [1, -1], [0, 0], [0, 0]]))
    strength, effect = (
        jshort.learn(kernels.Linear(), X, Y, both, VALIDATION, train=t, **AS_GIVEN)
        for t in ("strengths", "effects")
    )
    assert error(effect.model) < 0.5 * error(strength.model)
    values = np.linalg.eigvalsh(effect.effects)
    assert values.min() >= -1e-12 and values.max() <= 1 + 1e-12
    assert_allclose(
        effect.problem.solve(effect.core).predict(X_VAL), effect.model.predict(X_VAL), atol=1e-7
    )


def test_a_direction_turns_towards_the_shortcut():
    result = jshort.learn(
        kernels.Linear(),
        X,
        Y,
        subspaces.directions(np.ones(4)),
        VALIDATION,
        train="directions",
        **AS_GIVEN,
    )
    assert np.abs(result.problem.basis).argmax() == 1 and error(result.model) < 0.3


@pytest.mark.parametrize(
    ("optimizer", "steps"), [(None, 60), (optax.lbfgs(), 15)], ids=["adam", "lbfgs"]
)
def test_the_learned_ridge_and_lengthscale_are_as_good_as_a_grid(optimizer, steps):
    x, y, _, _ = ref.table(n=160)
    train, validation = (x[:100], y[:100]), (x[100:], y[100:])
    result = jshort.learn(
        kernels.RBF(1.0),
        *train,
        None,
        validation,
        1.0,
        ("ridge", "kernel"),
        steps,
        optimizer,
        pool=False,
    )

    def grid_error(lengthscale, ridge):
        return np.mean(
            (ref.ridge(ref.rbf(lengthscale), *train, validation[0], ridge) - validation[1]) ** 2
        )

    best = min(grid_error(s, r) for s in np.logspace(0, 1.5, 12) for r in np.logspace(-3, 1, 12))
    assert error(result.model, *validation) <= 1.01 * best
    assert_allclose(
        grid_error(float(result.kernel.lengthscale), float(result.ridge)), result.losses.min()
    )


def test_early_stopping_ranks_on_rows_that_the_gradient_never_saw():
    other = shortcut(100, True, 5)  # here the shortcut helps, so every step of removal hurts
    stop = jshort.EarlyStopping(*other, patience=7)
    stopped = jshort.learn(
        kernels.Linear(), X, Y, CANDIDATES, VALIDATION, early_stopping=stop, **AS_GIVEN
    )
    free = jshort.learn(kernels.Linear(), X, Y, CANDIDATES, VALIDATION, **AS_GIVEN)
    assert len(stopped.losses) == stopped.best_step + 8 < 300
    assert_allclose(stopped.losses, free.losses[: len(stopped.losses)])
    assert_allclose(error(stopped.model, *other), stopped.stopping_losses.min())


def test_divergence_is_reported_and_the_best_finite_result_kept():
    def cliff(predictions, targets):
        mean = jnp.mean((predictions - targets) ** 2)
        return jnp.where(mean < 0.3, jnp.nan, mean)

    with pytest.warns(RuntimeWarning, match="diverged at step"):
        result = jshort.learn(
            kernels.Linear(), X, Y, CANDIDATES, VALIDATION, loss=cliff, **AS_GIVEN
        )
    assert result.diverged and np.isfinite(result.losses).all()
    assert_allclose(error(result.model), result.losses.min())


def test_learning_works_under_vmap_and_compiles_once_for_new_values():
    traces = []

    @jax.tree_util.Partial
    def loss(predictions, targets):
        traces.append(1)
        return (predictions - targets) ** 2

    def remaining(ridge):
        return jshort.learn(
            kernels.Linear(), X, Y, CANDIDATES, VALIDATION, ridge, loss=loss, pool=False
        ).remaining

    expected = [remaining(1.0)]
    traces.clear()
    expected.append(remaining(5.0))
    assert not traces
    assert_allclose(jax.vmap(remaining)(jnp.array([1.0, 5.0])), expected, rtol=1e-3)


def test_the_losses_are_what_they_say():
    rng = np.random.default_rng(0)
    scores, labels, z = rng.uniform(size=(40, 3)), np.arange(40) % 3, rng.normal(size=40)
    targets = np.eye(3)[labels]
    expected = log_loss(labels, np.asarray(jax.nn.softmax(scores / 0.1)))
    for coded in (labels, targets):
        assert_allclose(losses.cross_entropy(jnp.array(scores), jnp.array(coded)).mean(), expected)
    errors = ((scores - targets) ** 2).mean(1)
    worst = losses.worst_group(np.array(["a", "b", "c"])[labels])(scores, targets)
    assert_allclose(worst, max(errors[labels == g].mean() for g in range(3)))
    explained = np.mean([np.polyval(np.polyfit(z, column, 1), z).var() for column in scores.T])
    assert_allclose(losses.leakage_penalty(z, 2.0)(scores, targets), errors.mean() + 2 * explained)


def test_a_loss_tied_to_the_validation_rows_is_not_applied_to_others():
    loss, stop = losses.worst_group(Y_VAL > 0), jshort.EarlyStopping(*shortcut(100, False, 5))
    with pytest.raises(ValueError, match="give EarlyStopping its own"):
        jshort.learn(kernels.Linear(), X, Y, CANDIDATES, VALIDATION, loss=loss, early_stopping=stop)
    stop = dataclasses.replace(stop, loss=losses.squared_error)
    result = jshort.learn(
        kernels.Linear(), X, Y, CANDIDATES, VALIDATION, loss=loss, early_stopping=stop
    )
    assert result.losses.min() < 0.8 * result.losses[0]


def test_a_users_own_loop_works_in_float32_with_traced_labels(float32):
    codes, sign = jnp.array(X[:, 1] > 0, int), X_VAL[:, 1] > 0

    @jax.jit
    def loss(removal, codes):
        problem = jshort.prepare(kernels.RBF(3.0), X, Y, subspaces.groups(codes, levels=2), 0.01)
        predictions = problem.at(X_VAL).predict(removal.solve(problem))
        return losses.worst_group(sign)(predictions, Y_VAL)

    removal = start = jshort.Removal(jnp.zeros(1))
    for _ in range(20):
        removal = jax.tree.map(lambda p, g: p - 5 * g, removal, jax.grad(loss)(removal, codes))
    assert loss(removal, codes) < 0.95 * loss(start, codes)
    assert np.isnan(loss(start, codes + 1))


@pytest.mark.parametrize("opaque", [False, True])
def test_sharpness_aware_descent_lowers_the_loss(opaque):
    x, y, _, _ = ref.table(n=160)
    uphill = optax.chain(optax.contrib.normalize(), optax.sgd(0.01))
    optimizer = optax.contrib.sam(optax.sgd(0.5), uphill, opaque_mode=opaque)
    data = x[:100], y[:100], None, (x[100:], y[100:])
    result = jshort.learn(kernels.RBF(1.0), *data, 1.0, "kernel", 15, optimizer, pool=False)
    assert result.losses.min() < 0.9 * result.losses[0]
