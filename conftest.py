"""Shared by the tests and by the examples in docstrings."""

import gc
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings

import jshort

jax.config.update("jax_num_cpu_devices", 3)
jax.config.update("jax_enable_x64", True)
# Most fits here are tiny, so optimising their code would take far longer than running it.
jax.config.update("jax_disable_most_optimizations", True)
# A program is compiled once for all workers, and for later runs. Delete the folder to start afresh.
jax.config.update("jax_compilation_cache_dir", str(Path(__file__).with_name(".jax_cache")))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
gc.set_threshold(200_000)  # tracing makes millions of lasting objects
jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture
def float32():
    """JAX as users find it, without 64-bit numbers."""
    with jax.enable_x64(False):
        yield


@pytest.fixture(scope="module")
def optimised():
    """Code as users' JAX compiles it, for tests of rounding and for those that do real work."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(autouse=True, scope="session")
def names_for_docstrings(doctest_namespace):
    doctest_namespace.update(
        np=np, jshort=jshort, kernels=jshort.kernels, subspaces=jshort.subspaces
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("accelerator") and jax.default_backend() == "cpu":
        pytest.skip("needs a GPU or a TPU")
