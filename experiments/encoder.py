"""A small convolutional encoder on coloured digits, trained through the shorted head or not."""

import functools
from collections.abc import Callable, Iterator
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax import nnx
from jax import Array
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from sklearn.linear_model import RidgeCV

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, subspaces
from jshort.demo import ink

FEATURES, TEST_IMAGES, MIXED_ROWS = 64, 2000, 6000

Rows = tuple[np.ndarray, np.ndarray]
Predict = Callable[[np.ndarray], Array]


class Config(Settings):
    scored_on: Literal["development", "test"]
    seeds: list[NonNegativeInt]
    validation_rows: list[PositiveInt]
    steps: PositiveInt
    batch_size: PositiveInt
    unlinked_share: float = Field(ge=0, le=1)
    rank: PositiveInt
    ridge: PositiveFloat
    ridge_head_rate: PositiveFloat
    softmax_head_rate: PositiveFloat


class Encoder(nnx.Module):
    """Two convolutions of stride 2, of sizes 2×2 and 3×3, then a dense layer.

    They are products with patches, because on a CPU the gradient of `nnx.Conv` is several times
    slower inside a compiled loop.
    """

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.first = nnx.Linear(2 * 2 * 3, 16, rngs=rngs)
        self.second = nnx.Linear(3 * 3 * 16, 32, rngs=rngs)
        self.dense = nnx.Linear(3 * 3 * 32, FEATURES, rngs=rngs)
        self.norm = nnx.LayerNorm(FEATURES, use_bias=False, use_scale=False, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        x = nnx.relu(self.first(patches(x, 2)))
        x = nnx.relu(self.second(patches(x, 3)))
        return self.norm(self.dense(x.reshape(len(x), -1)))


def patches(x: Array, size: int) -> Array:
    span = x.shape[1] - size + 1
    corners = np.ndindex(size, size)
    return jnp.concatenate([x[:, i : i + span : 2, j : j + span : 2] for i, j in corners], -1)


def join(*rows: Rows) -> Rows:
    x, y = zip(*rows, strict=True)
    return np.concatenate(x), np.concatenate(y)


def mix(train: Rows, unlinked: Rows, share: float) -> Rows:
    """Repeat rows until a `share` are unlinked. The total is fixed, so shapes compile once."""

    def repeat(rows: Rows, total: int) -> Rows:
        index = np.arange(total) % len(rows[0])
        return rows[0][index], rows[1][index]

    count = round(share * MIXED_ROWS)
    return join(repeat(unlinked, count), repeat(train, MIXED_ROWS - count))


@functools.cache
def adam(rate: float, steps: int) -> optax.GradientTransformation:
    """Cached, because each new optimiser compiles its loop again."""
    return optax.adam(optax.cosine_decay_schedule(rate, steps))


@functools.partial(jax.jit, static_argnames=("rate", "steps", "size"))
def descend(
    net: nnx.Sequential, rows: Rows, key: Array, rate: float, steps: int, size: int
) -> nnx.Sequential:
    (x, y), optimizer = rows, adam(rate, steps)

    def step(carry: tuple, batch: Array) -> tuple[tuple, None]:
        net, state = carry
        gradient = jax.grad(lambda net: optax.softmax_cross_entropy(net(x[batch]), y[batch]).mean())
        updates, state = optimizer.update(gradient(net), state)
        return (optax.apply_updates(net, updates), state), None

    batches = jax.random.randint(key, (steps, size), 0, len(x))
    return jax.lax.scan(step, (net, optimizer.init(net)), batches)[0][0]


@jax.jit
def apply(net: nnx.Module, x: np.ndarray) -> Array:
    return net(x)


def methods(split: ink.Split, seed: int, config: Config) -> Iterator[tuple[str, int, Predict]]:
    """Each method's name, the validation rows that it used, and its model."""
    rngs, key = nnx.Rngs(seed), jax.random.key(seed)
    encoder = Encoder(rngs)
    classifier = nnx.Sequential(encoder, nnx.Linear(FEATURES, ink.CLASSES, rngs=rngs))
    train = split.train.x, split.train.y
    recoloured = split.moved["recoloured"], split.train.y[: ink.PAIRS]
    colour = subspaces.pairs(split.train.x[: ink.PAIRS], recoloured[0], config.rank)

    def softmax_head(unlinked: Rows) -> nnx.Sequential:
        # A step of `learn` draws two batches: one for the head, and one for the loss.
        rows, size = mix(train, unlinked, config.unlinked_share), 2 * config.batch_size
        return descend(classifier, rows, key, config.softmax_head_rate, config.steps, size)

    def refitted(net: nnx.Sequential, rows: Rows) -> Predict:
        features = functools.partial(apply, net.layers[0])
        head = RidgeCV(np.logspace(-3, 3, 13)).fit(np.asarray(features(rows[0]), float), rows[1])
        return lambda x: head.predict(features(x))

    def ridge_head(unlinked: Rows, subspace: subspaces.Subspace | None) -> Predict:
        # The head is fitted where colour gives the label away, and judged mostly where it does not.
        return jshort.learn(
            kernels.FeatureMap(encoder),
            *train,
            subspace,
            validation=mix(train, unlinked, config.unlinked_share),
            ridge=config.ridge,
            train="kernel",
            steps=config.steps,
            optimizer=adam(config.ridge_head_rate, config.steps),
            batch_size=config.batch_size,
            key=key,
        ).model.predict

    plain, augmented = softmax_head(train), softmax_head(recoloured)
    yield "plain", 0, functools.partial(apply, plain)
    yield "augmented", 0, functools.partial(apply, augmented)
    for n in config.validation_rows:
        validation = split.validation.x[:n], split.validation.y[:n]
        both = join(recoloured, validation)
        yield "plain, head refitted", n, refitted(plain, validation)
        yield "augmented, head refitted", n, refitted(augmented, validation)
        yield "pooled", n, functools.partial(apply, softmax_head(validation))
        yield "pooled and augmented", n, functools.partial(apply, softmax_head(both))
        yield "through the head, unshorted", n, ridge_head(both, None)
        yield "through the shorted head", n, ridge_head(both, colour)


def accuracies(predict: Predict, grey: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Worst-group and mean accuracy, with every image drawn in every ink.

    A group is a digit, either in the ink that it has in training or in the other nine.
    """
    right = [np.argmax(predict(grey[..., None] * rgb), axis=1) == labels for rgb in ink.INKS]
    inks, digits = np.meshgrid(np.arange(ink.CLASSES), labels, indexing="ij")
    groups = 2 * digits + (inks == digits)
    return pd.Series(np.ravel(right)).groupby(groups.ravel()).mean().min(), np.mean(right).item()


def run(config: Config) -> Report:
    grey, labels = data.mnist5k()
    grey = grey.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4), dtype=np.float32)
    # The test images are set aside before any seed's split, so development never sees them.
    test, rest = np.split(np.random.default_rng(0).permutation(len(grey)), [TEST_IMAGES])
    rows = []
    for seed in config.seeds:
        split = ink.split(grey[rest], labels[rest], seed, validation=max(config.validation_rows))
        spare = split.test.x.max(axis=-1), split.test.labels  # every ink has a full channel
        scored = (grey[test], labels[test]) if config.scored_on == "test" else spare
        for name, n, predict in methods(split, seed, config):
            rows.append((n, name, *accuracies(predict, *scored)))
    scores = pd.DataFrame(rows, columns=["validation_rows", "method", "worst", "mean"])
    table = scores.groupby(["validation_rows", "method"], sort=False).agg(
        worst_group=("worst", "mean"),
        worst_group_sd=("worst", "std"),
        mean=("mean", "mean"),
        mean_sd=("mean", "std"),
        worst_group_by_seed=("worst", lambda values: " ".join(f"{v:.3f}" for v in values)),
    )
    return Report(table.reset_index())
