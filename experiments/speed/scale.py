"""A million rows under Nyström beside scikit-learn, and ten times as many as a stream."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from experiments.common import Report, Settings
from experiments.speed import race
from experiments.speed.learning import FEATURES, LENGTHSCALE

TEST, BATCH = 10_000, 2**15


class Config(Settings):
    rows: PositiveInt
    landmarks: PositiveInt
    ridge: PositiveFloat
    streamed: list[PositiveInt]


def draw(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, FEATURES))
    z = x[:, :2] + 0.5 * rng.normal(size=(rows, 2))
    return x, np.sin(x[:, 2:5]).sum(axis=1) + z.sum(axis=1), z


def held_out_error(predict: Callable) -> np.ndarray:
    x, y, _ = draw(TEST, 1)
    return np.mean((np.asarray(predict(x)) - y) ** 2)


def with_jshort(config: Config) -> race.Job:
    """The whole problem is solved, with its nuisance. Its plain model is the one compared."""
    from jshort import kernels, prepare, solvers, subspaces

    race.start_jax()
    x, y, z = draw(config.rows, 0)
    kernel, solver = kernels.RBF(LENGTHSCALE), solvers.Nystrom(config.landmarks)
    fit = partial(prepare, kernel, x, y, subspaces.covariates(z), config.ridge, solver=solver)
    return lambda: held_out_error(fit().keep(1).predict)


def streaming(config: Config, rows: int) -> race.Job:
    from jshort import kernels, solvers, subspaces, summarize

    race.start_jax()
    kernel, solver = kernels.RBF(LENGTHSCALE), solvers.Nystrom(draw(config.landmarks, 0)[0])

    def batches() -> Iterator[tuple]:
        for start in range(0, rows, BATCH):
            x, y, z = draw(min(BATCH, rows - start), 2 + start)
            yield x, y, subspaces.covariates(z)

    return lambda: held_out_error(
        summarize(kernel, batches(), solver).prepare(config.ridge).keep(1).predict
    )


def with_scikit_learn(config: Config) -> race.Job:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    x, y, _ = draw(config.rows, 0)
    features = Nystroem(
        gamma=1 / (2 * LENGTHSCALE**2), n_components=config.landmarks, random_state=0
    )
    model = make_pipeline(features, Ridge(config.ridge))
    return lambda: held_out_error(model.fit(x, y).predict)


def run(config: Config) -> Report:
    ours, theirs = (race.lap(partial(side, config)) for side in (with_jshort, with_scikit_learn))
    error = race.difference(ours.answer, theirs.answer)
    lines = [race.row(f"{config.rows:,} rows", "Nystroem, Ridge", ours, theirs, error, 0.05)]
    for rows in config.streamed:
        lap = race.lap(partial(streaming, config, rows))
        times = {"first_s": lap.first, "warm_s": lap.warm, "GiB": lap.peak_gib}
        lines.append({"case": f"{rows:,} rows, streamed", **times})
    return Report(pd.DataFrame(lines))
