"""A convolutional encoder on coloured digits, with unlabelled pairs and a few labelled rows."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array
from jax.tree_util import Partial
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, subspaces
from jshort.demo import ink

FEATURES, TEST_IMAGES, STEPS = 64, 2000, 300
LAYERS = (2 * 2 * 3, 16), (3 * 3 * 16, 32), (3 * 3 * 32, FEATURES), (FEATURES, ink.CLASSES)

Predict = Callable[[np.ndarray], Array]
Images = tuple[np.ndarray, np.ndarray]


class Config(Settings):
    seeds: list[NonNegativeInt]
    tuning_seed: NonNegativeInt
    validation_rows: PositiveInt
    rates: list[PositiveFloat]
    penalties: list[PositiveFloat]
    shares: list[PositiveFloat]


class Rows(NamedTuple):
    train: Images
    validation: Images
    pairs: Images
    """Other digits in two random inks, with no labels."""


class Peer(NamedTuple):
    """The settings of ordinary training with a softmax head."""

    rate: float
    on_logits: float = 0.0
    on_features: float = 0.0
    """This and `on_logits` weigh the consistency penalty, the mean squared change in a pair."""
    share: float = 0.0
    """The weight of the validation rows' mean loss, beside 1 for the training rows'."""


def initial(seed: int) -> list[tuple[Array, Array]]:
    keys, draw = jax.random.split(jax.random.key(seed), 4), jax.nn.initializers.lecun_normal()
    return [
        (draw(key, shape), jnp.zeros(shape[1])) for key, shape in zip(keys, LAYERS, strict=True)
    ]


def encode(layers: list, x: Array) -> Array:
    """Two convolutions of stride 2, then a dense layer.

    They are products with patches, because on a CPU the gradient of a convolution is several times
    slower inside a compiled loop.
    """
    for size, (weights, bias) in zip((2, 3), layers, strict=False):
        span = x.shape[1] - size + 1
        patches = [x[:, i : i + span : 2, j : j + span : 2] for i, j in np.ndindex(size, size)]
        x = jax.nn.relu(jnp.concatenate(patches, -1) @ weights + bias)
    return jax.nn.standardize(x.reshape(len(x), -1) @ layers[2][0] + layers[2][1])


@jax.jit
def logits(layers: list, x: Array) -> Array:
    return encode(layers, x) @ layers[3][0] + layers[3][1]


@jax.jit
def descend(layers: list, rows: Rows, peer: Peer) -> list:
    optimizer = optax.adam(lambda step: peer.rate * optax.cosine_decay_schedule(1, STEPS)(step))

    def loss(layers: list) -> Array:
        train, validation = (
            optax.softmax_cross_entropy(logits(layers, x), y).mean() for x, y in rows[:2]
        )
        change = encode(layers, rows.pairs[0]) - encode(layers, rows.pairs[1])
        consistency = peer.on_features * jnp.mean(change**2)
        consistency += peer.on_logits * jnp.mean((change @ layers[3][0]) ** 2)
        return train + peer.share * validation + consistency

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        updates, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (layers, optimizer.init(layers)), length=STEPS)[0][0]


def trained(rows: Rows, seed: int, peer: Peer) -> Predict:
    return functools.partial(logits, descend(initial(seed), rows, peer))


def learned(rows: Rows, seed: int) -> Iterator[tuple[str, Predict]]:
    """Every setting of `learn` is its default."""
    kernel, pairs = (
        kernels.FeatureMap(Partial(encode, initial(seed)[:3])),
        subspaces.pairs(*rows.pairs),
    )
    learn = functools.partial(jshort.learn, x=rows.train[0], y=rows.train[1])
    both = "strengths", "kernel"
    first = learn(kernel, subspace=pairs, train=both)
    results = {
        "learn, pairs": first,
        "learn, pairs and then rows": learn(
            first.kernel, subspace=pairs, validation=rows.validation
        ),
        "learn, pairs and rows at once": learn(
            kernel, subspace=pairs, validation=rows.validation, train=both
        ),
        "learn, rows and nothing shorted": learn(
            kernel, subspace=None, validation=rows.validation, train="kernel"
        ),
    }
    return ((name, result.model.predict) for name, result in results.items())


def draw(grey: np.ndarray, labels: np.ndarray, seed: int, config: Config) -> tuple[Rows, Images]:
    """The rows that the methods get, and grey images that none of them sees."""
    split = ink.split(grey, labels, seed, validation=config.validation_rows)
    spare = split.test.x.max(axis=-1)  # every ink has a full channel
    inks = ink.INKS[np.random.default_rng([1, seed]).integers(ink.CLASSES, size=ink.PAIRS)]
    pairs = split.test.x[: ink.PAIRS], spare[: ink.PAIRS, ..., None] * inks[:, None, None]
    rows = Rows((split.train.x, split.train.y), (split.validation.x, split.validation.y), pairs)
    return rows, (spare[ink.PAIRS :], split.test.labels[ink.PAIRS :])


def tuned(rows: Rows, spare: Images, config: Config) -> dict[str, Peer]:
    """Each peer's best settings, by worst-group accuracy on 1,650 labelled images."""

    def best(peers: Iterator[Peer]) -> Peer:
        return max(peers, key=lambda p: accuracies(trained(rows, config.tuning_seed, p), *spare))

    grid = itertools.product(config.rates, ("on_logits", "on_features"), config.penalties)
    plain = best(map(Peer, config.rates))
    consistent = best(Peer(rate, **{where: weight}) for rate, where, weight in grid)
    return {
        "plain": plain,
        "pooled": best(Peer(r, share=s) for r in config.rates for s in config.shares),
        "consistency": consistent,
        "consistency, pooled": best(consistent._replace(share=s) for s in config.shares),
    }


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
    # The test images are set aside before any seed's split, so tuning never sees them.
    test, rest = np.split(np.random.default_rng(0).permutation(len(grey)), [TEST_IMAGES])
    peers, lines = tuned(*draw(grey[rest], labels[rest], config.tuning_seed, config), config), []
    for seed in config.seeds:
        rows, _ = draw(grey[rest], labels[rest], seed, config)
        ordinary = ((name, trained(rows, seed, peer)) for name, peer in peers.items())
        for name, predict in itertools.chain(ordinary, learned(rows, seed)):
            lines.append((name, *accuracies(predict, grey[test], labels[test])))
    table = pd.DataFrame(lines, columns=["method", "worst", "mean"]).groupby("method", sort=False)
    figures = table.mean().join(table.std(), rsuffix="_sd")
    return Report(figures.assign(settings=pd.Series(peers).map(tuple)).reset_index())
