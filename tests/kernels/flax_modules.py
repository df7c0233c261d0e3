"""Importing this skips the test at hand if Flax does not support the installed JAX."""

import jax
import jax.numpy as jnp

from tests.optional import flax_nnx

nnx = flax_nnx()


class FlaxNet(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(2, 2, (2, 2), padding="VALID", rngs=rngs)
        self.norm = nnx.BatchNorm(2, momentum=0.5, rngs=rngs)
        self.drop = nnx.Dropout(0.5, rngs=rngs)
        self.activation = jnp.tanh

    def __call__(self, x):
        return self.drop(self.activation(self.norm(self.conv(x)))).reshape(len(x), -1)


class Tied(nnx.Module):
    def __init__(self):
        self.first = self.second = nnx.Param(jnp.ones(()))
        self.buffer = jnp.ones(())

    def __call__(self, x):
        return self.buffer * self.second[...] * jnp.sin(self.first[...] * x)


class FlaxShorted(nnx.Module):
    def __init__(self, layer):
        self.short = nnx.data(jax.tree.map(nnx.Param, layer))

    def __call__(self, x):
        return self.short(x)
