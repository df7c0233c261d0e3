"""JAX finds dataclasses with like fields equal, so a cache could answer for one with another."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jshort import kernels
from jshort.kernels import RBF


def dataclass(name, bases, **methods):
    made = dataclasses.make_dataclass(name, ["value"], bases=bases, namespace=methods, frozen=True)
    return jax.tree_util.register_dataclass(made)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (RBF(), kernels.Laplacian()),
        (kernels.Linear(), kernels.Cosine()),
        (RBF() + RBF(), RBF() * RBF()),
    ],
)
def test_kernels_with_like_fields_have_different_structures(a, b):
    assert jax.tree.structure(a) != jax.tree.structure(b)


def test_networks_with_like_fields_each_run_their_own_code():
    x = np.array([[2.0]])
    for power in (1, 2, 3):
        network = dataclass("Net", (), __call__=lambda self, x, p=power: self.value * x**p)
        assert_allclose(kernels.FeatureMap(network(np.ones(())))(x), 4**power)


def test_hundreds_of_users_kernels_each_run_their_own_code():
    """So many that some hashes collide."""
    for i in range(300):
        kernel = dataclass("Constant", (kernels.Kernel,), gram=lambda *_, i=i: i)(1.0)
        assert kernel(np.ones(1)) == i
