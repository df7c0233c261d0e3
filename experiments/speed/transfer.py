"""The default `learn` on corn, beside EPO with a cross-validated PLS."""

from functools import partial

import numpy as np
import pandas as pd
from pydantic import PositiveInt
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV

from experiments import data, transfer
from experiments.common import Report, Settings
from experiments.speed import race
from jshort.sklearn import AdaptedKernelRidge


class Config(Settings):
    pairs: PositiveInt
    rank: PositiveInt


def searched(x: np.ndarray, y: np.ndarray) -> transfer.Predict:
    sizes = {"n_components": range(1, transfer.MOST_COMPONENTS + 1)}
    search = GridSearchCV(PLSRegression(scale=False), sizes, scoring="neg_mean_squared_error")
    return search.fit(x, y).predict


def contender(config: Config, name: str) -> race.Job:
    """The answer is the test error."""
    race.start_jax(x64=False)
    (first, second, _), y = data.spectra("corn")
    order, train = np.random.default_rng(0).permutation(len(y)), transfer.TRAIN["corn"]
    fitted, paired, test = np.split(order, [train, train + config.pairs])
    case = transfer.Case(first[fitted], y[fitted], first[paired], second[paired])
    pairs = [(case.first, case.second)]
    fit = {
        "learn": lambda: transfer.learned(case),
        "AdaptedKernelRidge": lambda: AdaptedKernelRidge().fit(case.x, case.y, pairs=pairs).predict,
        "EPO, GridSearchCV": lambda: transfer.epo(case, config.rank, searched),
        "EPO, one PLS for all sizes": lambda: transfer.epo(case, config.rank),
    }[name]
    return lambda: np.sqrt(np.mean((np.asarray(fit()(second[test])) - y[test]) ** 2))


def run(config: Config) -> Report:
    names = "learn", "AdaptedKernelRidge", "EPO, GridSearchCV", "EPO, one PLS for all sizes"
    laps = {name: race.lap(partial(contender, config, name)) for name in names}
    lines = [(name, lap.first, lap.warm, float(lap.answer)) for name, lap in laps.items()]
    return Report(pd.DataFrame(lines, columns=["method", "first_s", "warm_s", "error"]))
