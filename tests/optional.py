import pytest


def flax_nnx():
    """Flax NNX, or a skip. It imports JAX's internals, so it can lag behind the newest JAX."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)
