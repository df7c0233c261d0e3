"""Feature maps and losses that hide their numbers from JAX, which caches compiled programs."""

import dataclasses
import functools
import types

import chex
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels

X = np.random.default_rng(0).normal(size=(5, 2))
SCALE = np.ones(())


@dataclasses.dataclass
class Scaling:
    scale: np.ndarray

    def __call__(self, x):
        return self.scale * x


def closure(scale):
    return lambda x: scale * x


def through_a_global(_):
    return lambda x: next(SCALE * rows for rows in [x])


def through_an_attribute(scale):
    config = types.SimpleNamespace(scale=scale)
    return lambda x: config.scale * x


WAYS = [
    closure,
    through_a_global,
    through_an_attribute,
    Scaling,
    lambda scale: Scaling(scale).__call__,
    lambda scale: functools.partial(lambda weights, x: weights["scale"] * x, {"scale": scale}),
]


@pytest.mark.parametrize("way", WAYS)
def test_a_new_kernel_sees_new_weights(way):
    SCALE[()] = 1
    fn = way(SCALE)
    old = kernels.FeatureMap(fn)
    assert_allclose(old(X), X @ X.T)

    SCALE[()] = 3
    assert_allclose(kernels.FeatureMap(fn)(X), 9 * X @ X.T)
    assert_allclose(old(X), X @ X.T)


def test_one_kernel_compiles_once():
    fn = chex.assert_max_traces(closure(np.array(2.0)), n=2)  # once for each side
    kernel = kernels.FeatureMap(fn)
    for _ in range(3):
        assert_allclose(kernel(X), 4 * X @ X.T)


def test_a_loss_sees_a_weight_that_has_changed():
    def first_loss():
        arguments = kernels.Linear(), X, X[:, 0], None, (X, X[:, 1])
        return jshort.learn(*arguments, steps=1, loss=loss).losses[0]

    weight = 1.0
    loss = lambda predictions, y: weight * (predictions - y) ** 2  # noqa: E731
    before = first_loss()
    weight = 10.0
    assert_allclose(first_loss(), 10 * before)
