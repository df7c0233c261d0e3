import datetime
import os
import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.tree_util import Partial

import jshort
from jshort import kernels, solvers, subspaces
from jshort.kernels.expansion import Expansion
from tests.optional import flax_nnx
from tests.storage.examples import SITE, X, Y, assert_identical

GROUPS, RBF = subspaces.groups(SITE), kernels.RBF(2.0)


def model_on(kernel, dtype=np.float64):
    """A model with random coefficients, which is far cheaper to compile than a fit."""
    anchors = jax.jit(lambda kernel, x: kernel.encode(x, dtype))(kernel, X.astype(dtype))
    p = kernel.outputs
    coef = np.random.default_rng(1).normal(size=(len(X) * p, 1)).astype(dtype)
    function = Expansion(kernel, anchors, coef, np.ones((p, 1), dtype), X.shape[1:])
    return jshort.Model(function, np.zeros((0, 1), dtype), np.array(True), (p,))


def every_kernel():
    fourier = kernels.random_fourier(kernels.Matern(1.5, 1.5), 3, 8, jax.random.key(0))
    scalar = (
        0.3 * kernels.RBF(np.array([1.1, 2.0, 3.0])) * kernels.Laplacian(4.0)
        + kernels.Polynomial(2, 0.7) * kernels.Cosine()
        + kernels.Linear()
        + fourier
    )
    shorted = jshort.shorted_kernel(kernels.Linear(), X, GROUPS, 0.25)
    return kernels.Separable(scalar, [[1.0, 0.5], [0.5, 1.0]]) + kernels.Separable(
        shorted, np.eye(2)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_kernel_class_predicts_the_same_bits(dtype, reloaded):
    model = model_on(every_kernel(), dtype)
    assert model.predict(X).dtype == dtype
    assert_identical(reloaded(model).predict(X), model.predict(X))


def test_a_float32_nystrom_fit_predicts_the_same_bits(float32, reloaded):
    model = jshort.fit(RBF, X, Y, GROUPS, solver=solvers.Nystrom(6))
    assert_identical(reloaded(model).predict(X), model.predict(X))


def test_a_float64_fit_predicts_the_same_bits_in_a_fresh_32_bit_process(path):
    model = jshort.fit(RBF, X, Y, GROUPS)
    jshort.save(path, model)
    np.save(path.with_name("x.npy"), X)
    script = (
        "import jax, jshort, numpy as np; assert not jax.enable_x64.value;"
        "np.save('out.npy', jshort.load('model.jshort').predict(np.load('x.npy')))"
    )
    environment = os.environ | {"JAX_ENABLE_X64": "0", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=path.parent, env=environment, check=True)
    assert model.predict(X).dtype == np.float64
    assert_identical(np.load(path.with_name("out.npy")), model.predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        SITE,
        np.repeat([datetime.date(2020, 1, day) for day in (1, 2, 3)], 8),
        np.repeat([pd.Timestamp(2020, 1, day, tz="UTC") for day in (1, 2, 3)], 8),
    ],
    ids=["text", "dates", "timestamps"],
)
def test_statistics_resume_with_the_same_groups(labels, reloaded):
    def shard(rows):
        batch = X[rows], Y[rows], subspaces.groups(labels[rows])
        return jshort.summarize(RBF, [batch], solvers.Nystrom(X[::4]))

    first, second = shard(slice(12)), shard(slice(12, 24))
    resumed, unbroken = reloaded(first) + second, first + second
    assert resumed.rows == 24 and resumed.prepare().rank == 3
    assert_identical(*(s.prepare().keep(0).predict(X) for s in (resumed, unbroken)))


def layer(weights, x):
    return jnp.tanh(x @ weights)


def partial(seed, width=2, dtype=float):
    return Partial(layer, np.random.default_rng(seed).normal(size=(3, width)).astype(dtype))


def bfloat16(seed):
    return partial(seed, dtype=jnp.bfloat16)


def equinox(seed):
    return eqx.filter_vmap(eqx.nn.Linear(3, 2, key=jax.random.key(seed)))


def flax(seed):
    nnx = flax_nnx()
    rngs = nnx.Rngs(seed)
    norm = nnx.BatchNorm(2, rngs=rngs)
    norm.mean[...] += seed
    return nnx.Sequential(nnx.Linear(3, 2, rngs=rngs), norm, nnx.Dropout(0.5, rngs=rngs))


@pytest.mark.parametrize("network", [partial, bfloat16, equinox, flax])
def test_like_gives_the_code_and_the_file_gives_the_weights(network, reloaded):
    model, like = model_on(kernels.FeatureMap(network(1), RBF)), network(2)
    for template in (like, kernels.FeatureMap(like)):
        assert_identical(reloaded(model, template).predict(X), model.predict(X))


def test_several_feature_maps_are_matched_in_order(reloaded):
    kernel = kernels.FeatureMap(jnp.sin) + kernels.FeatureMap(jnp.cos)
    loaded = reloaded(kernel, kernel)
    assert [part.fn.module for part in vars(loaded).values()] == [jnp.sin, jnp.cos]
    with pytest.raises(ValueError, match="fewer feature maps"):
        reloaded(kernel, kernels.FeatureMap(jnp.sin))
    with pytest.raises(ValueError, match="more feature maps"):
        reloaded(kernels.FeatureMap(jnp.cos), kernel)


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (None, "Pass like="),
        (RBF, "Pass like="),
        (partial(0, width=5), r"\[\(3, 2\)\], but like= has \[\(3, 5\)\]"),
        (partial(0, dtype=int), "which arrays are weights"),
    ],
)
def test_a_missing_or_mismatched_like_is_refused(like, message, reloaded):
    with pytest.raises(ValueError, match=message):
        reloaded(kernels.FeatureMap(partial(0)), like)


@pytest.mark.parametrize("tokens", [False, True])
def test_a_feature_map_with_other_code_is_refused(tokens, path):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(3, size=(24, 3)) * (1 if tokens else 0.5), rng.normal(size=(3, 2))

    def kernel(activation):
        def features(weights, x):
            return activation(weights[x].sum(axis=1) if tokens else x @ weights)

        return kernels.FeatureMap(Partial(features, weights))

    model = jshort.fit(kernel(jax.nn.gelu), x, x[:, 0] + 0.0, None)
    jshort.save(path, model)
    assert_identical(jshort.load(path, kernel(jax.nn.gelu)).predict(x), model.predict(x))
    with pytest.raises(ValueError, match="like= gives other features"):
        jshort.load(path, kernel(jax.nn.silu))


@pytest.mark.parametrize("solver", [None, solvers.Nystrom(24)])
def test_no_row_of_zero_weight_is_in_the_file(solver, path):
    x = np.random.default_rng(0).normal(size=(24, 3))
    weights = 1.0 * (np.arange(24) % 3 > 0)
    jshort.save(
        path, jshort.fit(kernels.RBF(), x, x[:, 0], None, solver=solver, sample_weight=weights)
    )
    stored = [row.tobytes() in path.read_bytes() for row in x]
    assert stored == list(weights > 0)
