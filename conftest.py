"""Shared by the tests and by the examples in docstrings."""

import jax
import numpy as np
import pytest
from hypothesis import settings

import jshort

jax.config.update("jax_num_cpu_devices", 3)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture
def float32():
    """JAX as users find it, without 64-bit numbers."""
    with jax.enable_x64(False):
        yield


@pytest.fixture(autouse=True, scope="session")
def names_for_docstrings(doctest_namespace):
    doctest_namespace.update(
        np=np, jshort=jshort, kernels=jshort.kernels, subspaces=jshort.subspaces
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("accelerator") and jax.default_backend() == "cpu":
        pytest.skip("needs a GPU or a TPU")
