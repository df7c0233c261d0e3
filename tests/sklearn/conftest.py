import jax
import pytest


@pytest.fixture(autouse=True)
def as_users_find_jax(float32):
    """The estimators must reach float64 by themselves."""
    assert not jax.config.jax_enable_x64
