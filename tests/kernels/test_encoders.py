import collections
import importlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial
from numpy.testing import assert_allclose, assert_array_equal

import jshort
from jshort import kernels, subspaces


def flax():
    return importlib.import_module("tests.kernels.flax_modules")


def is_flax(net):
    return not isinstance(net, Partial)


def images(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3, 3, 2))
    return x, np.tanh(x[:, 0, 0, 0] + x[:, 1, 1, 1])


(X, Y), (X_VAL, Y_VAL) = images(48, 0), images(24, 1)
Z = X[:, 0, 0, 0]
NUISANCE = subspaces.covariates(Z)


class EquinoxNet(eqx.Module):
    conv: eqx.nn.Conv2d
    norm: eqx.nn.BatchNorm
    drop: eqx.nn.Dropout
    activation: object

    def __init__(self, key):
        self.conv = eqx.nn.Conv2d(2, 2, 2, dtype=jnp.float32, key=key)
        self.norm = eqx.nn.BatchNorm(2, "rows", momentum=0.5, mode="batch", dtype=jnp.float32)
        self.drop, self.activation = eqx.nn.Dropout(0.5), jnp.tanh

    def __call__(self, image, state, key=None):
        hidden, state = self.norm(self.conv(image.T), state)
        return self.drop(self.activation(hidden), key=key).ravel(), state


def batched(net, state, x):
    return jax.vmap(lambda image: net(image, state)[0])(x)


def dense(weights, x):
    return jnp.tanh(x.reshape(len(x), -1) @ weights["matrix"])


# Each has float32 weights. The modules are left in training mode, with statistics from one batch.
def flax_net():
    net = flax().FlaxNet(flax().nnx.Rngs(0))
    net(X.astype(np.float32) + 1)
    return net


def equinox_net():
    net, state = eqx.nn.make_with_state(EquinoxNet)(jax.random.key(0))
    run = jax.vmap(lambda a: net(a, state, jax.random.key(1))[1], out_axes=None, axis_name="rows")
    return Partial(batched, net, jax.jit(run)(X.astype(np.float32) + 1))


def partial_net():
    matrix = np.random.default_rng(2).normal(size=(18, 8)) / 4
    return Partial(dense, {"matrix": matrix.astype(np.float32)})


def inference(net, x):
    """What each library's own inference mode gives."""
    if is_flax(net):
        net = flax().nnx.clone(net)
        net.eval()
    return np.asarray(eqx.filter_jit(lambda net, x: net(x))(eqx.nn.inference_mode(net), x))


def arrays(tree):
    """A copy of each array, by its path."""
    is_key = lambda a: jnp.issubdtype(a.dtype, jax.dtypes.prng_key)  # noqa: E731
    return {
        jax.tree_util.keystr(path): np.array(jax.random.key_data(leaf) if is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
        if eqx.is_array(leaf)
    }


def ridge_on(features, new, ridge=1.0):
    """Dense ridge predictions, with the features' covariance with Z projected out."""
    centred, new = features - features.mean(0), new - features.mean(0)
    u = centred.T @ Z
    kept = centred - np.outer(centred @ u, u) / (u @ u)
    return new @ np.linalg.solve(kept.T @ kept + ridge * np.eye(len(u)), kept.T @ Y) + Y.mean()


@pytest.fixture(scope="module", params=[flax_net, equinox_net, partial_net])
def net(request):
    return request.param()


def test_gradients_through_a_fit_match_finite_differences_under_jit_and_vmap(net):
    kernel, rng = kernels.FeatureMap(net, batch_size=32), np.random.default_rng(3)
    start = kernel.parameters(np.float64)
    directions = jax.tree.map(lambda a: rng.normal(size=a.shape), start)

    def loss(distance):
        moved = jax.tree.map(lambda a, d: a + distance * d, start, directions)
        model = jshort.fit(kernel.with_parameters(moved), X, Y, NUISANCE, keep=0.3)
        return jnp.mean((model.predict(X_VAL) - Y_VAL) ** 2)

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(loss)))(np.array([-1e-6, 0, 1e-6]))
    assert abs(slopes[1]) > 1e-3
    assert_allclose(slopes[1], (values[2] - values[0]) / 2e-6, rtol=1e-6)


@pytest.fixture(scope="module")
def learned(net):
    before = arrays(net)
    kernel = kernels.FeatureMap(net)
    return before, jshort.learn(
        kernel, X, Y, NUISANCE, (X_VAL, Y_VAL), 1.0, "kernel", steps=20, pool=False
    )


def test_learning_moves_the_weights_but_no_statistic_or_key(learned):
    before, result = learned
    after = arrays(result.kernel.fn.module)
    weights = {p for p in before if any(w in p for w in ("kernel", "scale", "bias", "weight"))}
    weights |= {path for path in before if "matrix" in path}
    assert after.keys() == before.keys()
    assert {path for path in before if not np.array_equal(before[path], after[path])} == weights
    assert result.losses.dtype == np.float64 and result.losses[-1] < result.losses[0]


def test_learning_leaves_the_users_module_alone(net, learned):
    for path, array in arrays(net).items():
        assert_array_equal(array, learned[0][path], strict=True)
    if is_flax(net):
        assert not net.drop.deterministic and not net.norm.use_running_average


def test_the_learned_module_gives_the_features_that_the_model_uses(net, learned):
    result = learned[1]
    module = result.kernel.fn.module
    assert type(module) is type(net)
    expected = ridge_on(inference(module, X), inference(module, X_VAL))
    assert_allclose(result.model.predict(X_VAL), expected, atol=1e-6)


def test_a_module_that_comes_back_can_train_on_without_changing_the_kernel():
    kernel, x = kernels.FeatureMap(flax_net()), X.astype(np.float32)
    before, module = arrays(kernel), kernel.fn.module
    module.train()
    assert not np.array_equal(module(x), module(x))  # dropout is on, and its key advances
    for path, array in arrays(kernel).items():
        assert_array_equal(array, before[path])


def test_flax_weights_that_are_shared_stay_shared_and_only_params_are_weights():
    kernel = kernels.FeatureMap(flax().Tied())
    moved = kernel.with_parameters(jax.tree.map(lambda a: 2 * a, kernel.parameters(np.float64)))
    module = moved.fn.module
    assert module.first is module.second and module.first[...] == 2 and module.buffer == 1
    assert_allclose(moved.fn(Z), 2 * np.sin(2 * Z))


def test_a_frozen_encoder_under_a_trained_rbf_runs_once_over_each_row_in_batches():
    batches, inner = [], partial_net()

    def counted(net, x):
        jax.debug.callback(lambda first: batches.append(first.tolist()), x[:, 0, 0, 0])
        return net(x)

    kernel = kernels.FeatureMap(Partial(counted, inner), kernels.RBF(1.0), True, batch_size=12)
    result = jshort.learn(
        kernel, X, Y, NUISANCE, (X_VAL, Y_VAL), 1.0, "kernel", steps=20, pool=False
    )
    jax.effects_barrier()
    seen = collections.Counter(row for batch in batches for row in batch)
    assert seen == collections.Counter(np.concatenate([X, X_VAL])[:, 0, 0, 0].tolist())
    assert {len(batch) for batch in batches} == {12}

    assert abs(result.kernel.base.lengthscale - 1) > 0.1
    assert_array_equal(*(jax.tree.leaves(fn)[0] for fn in (result.kernel.fn, inner)))
    expected = jshort.fit(result.kernel.base, inner(X), Y, NUISANCE).predict(inner(X_VAL))
    assert_allclose(result.model.predict(X_VAL), expected, atol=1e-9)
    assert_allclose(result.problem.keep(0).predict(X_VAL), expected, atol=1e-9)


def test_training_in_minibatches_improves_the_loss_on_rows_it_never_saw():
    (x, y), validation, (new, target) = images(400, 4), images(400, 5), images(400, 6)
    net, nuisance = partial_net(), subspaces.covariates(x[:, 2, 2, 0])
    result = jshort.learn(
        kernels.FeatureMap(net),
        x,
        y,
        nuisance,
        validation,
        1.0,
        "kernel",
        batch_size=32,
        pool=False,
    )
    features = np.column_stack([net(new), np.ones(len(new))])
    best_untrained = np.linalg.lstsq(features, target)[1][0] / len(new)
    assert np.mean((result.model.predict(new) - target) ** 2) < best_untrained / 4
    assert jshort.leakage(result.model.predict(x), x[:, 2, 2, 0]) == 0  # the head saw every row


def test_the_layer_applies_the_square_root_of_what_its_effect_leaves():
    rng = np.random.default_rng(7)
    directions, log_odds = rng.normal(size=(5, 3)), np.array([-2.0, 0.5, 4.0])
    layer, x = jshort.ShortingLayer(directions, log_odds), rng.normal(size=(2, 4, 5))
    q = np.linalg.qr(directions)[0]
    effect = q / (1 + np.exp(-log_odds)) @ q.T
    assert_allclose(layer.effect, effect, atol=1e-12)
    assert_allclose(layer(x), x @ np.asarray(jshort.sqrtm_psd(np.eye(5) - effect)), atol=1e-10)


class EquinoxShorted(eqx.Module):
    short: jshort.ShortingLayer

    def __call__(self, x):
        return jax.vmap(self.short)(x)


def removal_error(net):
    """Zero when the direction (1, 1, 1, 1) is gone, and nothing else."""
    x = X.reshape(-1, 4)
    return jnp.mean((net(x) - x + x.mean(axis=1, keepdims=True)) ** 2)


def train_with_equinox(layer, optimizer, steps):
    @eqx.filter_jit
    def step(net, state):
        updates, state = optimizer.update(eqx.filter_grad(removal_error)(net), state)
        return eqx.apply_updates(net, updates), state

    net = EquinoxShorted(layer)
    state = optimizer.init(net)
    for _ in range(steps):
        net, state = step(net, state)
    return net


def train_with_flax(layer, optimizer, steps):
    nnx = flax().nnx

    @nnx.jit
    def step(net, state):
        state.update(net, nnx.grad(removal_error)(net))

    net = flax().FlaxShorted(layer)
    state = nnx.Optimizer(net, optimizer, wrt=nnx.Param)
    for _ in range(steps):
        step(net, state)
    return net


@pytest.mark.parametrize("train", [train_with_equinox, train_with_flax])
def test_the_layer_learns_a_direction_and_its_strength_inside_a_network(train):
    layer = jshort.ShortingLayer.init(jax.random.key(0), 4, 1)
    net = train(layer, optax.adam(0.2, b2=0.9), 150)
    assert_allclose(net(np.eye(4)), np.eye(4) - 0.25, atol=0.02)
    assert net.short.remaining[0] < 0.01


def test_the_layer_gives_its_effect_inside_a_flax_network():
    layer = jshort.ShortingLayer.init(jax.random.key(0), 4, 1)
    assert_allclose(flax().FlaxShorted(layer).short.effect, layer.effect)


def test_the_module_that_comes_back_gives_the_models_features(net):
    model = jshort.fit(kernels.FeatureMap(net), X, Y, NUISANCE)
    features = model.kernel.fn.module(X_VAL.astype(np.float32))
    assert_allclose(features @ model.weights + model.intercept, model.predict(X_VAL), atol=1e-4)


def test_a_method_of_a_module_has_its_weights():
    net = flax_net()
    assert len(kernels.FeatureMap(net.__call__).fn.weights) == 4
