"""`NuisanceEraser` beside concept-erasure's `LeaceEraser`, fitting and transforming in float32."""

from functools import partial

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from experiments.common import Report, Settings
from experiments.speed import race


class Config(Settings):
    rows: PositiveInt
    features: PositiveInt
    groups: PositiveInt


def embeddings(config: Config) -> tuple[np.ndarray, np.ndarray]:
    """Correlated features with a power-law spectrum and a mean, shifted by group."""
    rng, d = np.random.default_rng(0), config.features
    labels = rng.integers(config.groups, size=config.rows)
    mixing = np.linalg.qr(rng.normal(size=(d, d)))[0] / np.sqrt(np.arange(1, d + 1))[:, None]
    x = rng.standard_normal((config.rows, d), np.float32) @ mixing.astype(np.float32)
    x += rng.normal(0.1, 0.01, (config.groups, d)).astype(np.float32)[labels]
    return x, labels


def with_jshort(config: Config) -> race.Job:
    from jshort.sklearn import NuisanceEraser

    race.start_jax(x64=False)
    x, labels = embeddings(config)
    return partial(NuisanceEraser().fit_transform, x, nuisance=pd.Categorical(labels))


def with_leace(config: Config) -> race.Job:
    import torch
    from concept_erasure import LeaceEraser

    x, labels = map(torch.from_numpy, embeddings(config))
    one_hot = torch.nn.functional.one_hot(labels)
    return lambda: LeaceEraser.fit(x, one_hot)(x).numpy()


def run(config: Config) -> Report:
    """The difference is by how much our mean squared change exceeds LEACE's."""
    ours, theirs = (race.lap(partial(side, config)) for side in (with_jshort, with_leace))
    x, labels = embeddings(config)
    means = np.array(
        [ours.answer[labels == g].mean(axis=0, dtype=float) for g in range(config.groups)]
    )
    assert np.ptp(means, axis=0).max() < 1e-5 * x.std(), "the group means still differ"
    change, least = (np.mean((lap.answer - x) ** 2, dtype=float) for lap in (ours, theirs))
    case = f"erase {config.rows:,} × {config.features}"
    return Report(
        pd.DataFrame([race.row(case, "LeaceEraser", ours, theirs, change / least - 1, 0.01)])
    )
