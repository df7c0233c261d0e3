"""Calibration transfer: fit on one spectrometer and predict on another, from unlabelled pairs."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, subspaces

TRAIN = {"corn": 40, "tablet": 150}
MOST_COMPONENTS = 15
OURS, REFERENCES = "jshort", ("no transfer", "first instrument")

Predict = Callable[[np.ndarray], np.ndarray]


class Config(Settings):
    seeds: list[NonNegativeInt]
    pairs: list[PositiveInt]
    ranks: list[PositiveInt]
    windows: list[PositiveInt]


@dataclass(frozen=True)
class Case:
    """Labelled spectra from the first instrument, and other samples measured on both."""

    x: np.ndarray
    y: np.ndarray
    first: np.ndarray
    second: np.ndarray


def pls(x: np.ndarray, y: np.ndarray) -> Predict:
    """PLS with its size cross-validated. One fit gives the models of every smaller size."""

    def path(rows: np.ndarray) -> Predict:
        model = PLSRegression(MOST_COMPONENTS, scale=False).fit(x[rows], y[rows])
        slopes = np.cumsum(model.x_rotations_ * model.y_loadings_, axis=1)
        return lambda new: (new - x[rows].mean(axis=0)) @ slopes + y[rows].mean()

    errors = np.vstack([path(a)(x[b]) - y[b, None] for a, b in KFold(5).split(x)])
    whole, size = path(np.arange(len(x))), np.mean(errors**2, axis=0).argmin()
    return lambda new: whole(new)[:, size]


def epo(case: Case, rank: int, regress: Callable[..., Predict] = pls) -> Predict:
    from chemotools.projection import ExternalParameterOrthogonalization

    both, samples = np.vstack([case.first, case.second]), np.tile(np.arange(len(case.first)), 2)
    projection = ExternalParameterOrthogonalization(rank)
    projection.fit(case.x, X_external=both, sample_ids=samples)
    model = regress(projection.transform(case.x), case.y)
    return lambda new: model(projection.transform(new))


def learned(case: Case) -> Predict:
    subspace = subspaces.pairs(case.first, case.second)
    return jshort.learn(kernels.Linear(), case.x, case.y, subspace).model.predict


def methods(case: Case, plain: Predict, config: Config) -> Iterator[tuple[str, str, Predict]]:
    """Each method's name, its setting and its model for the second instrument."""
    from chemotools import adaptation

    def mapped(transformer: object) -> Predict:
        fitted = transformer.fit(case.second, X_source=case.first)
        return lambda new: plain(fitted.transform(new))

    bias = np.mean(plain(case.first) - plain(case.second))
    yield OURS, "", learned(case)
    yield "no transfer", "", plain
    yield "bias correction", "", lambda new: plain(new) + bias
    yield "DS", "", mapped(adaptation.DirectStandardization())
    for rank in (rank for rank in config.ranks if rank <= len(case.first)):
        yield "EPO", f"rank {rank}", epo(case, rank)
        yield "SST", f"rank {rank}", mapped(adaptation.SpectralSpaceTransform(rank))
    for window, rank in itertools.product(config.windows, (1, 2)):
        pds = adaptation.PiecewiseDirectStandardization(window, rank)
        yield "PDS", f"window {window}, rank {rank}", mapped(pds)


def errors(config: Config) -> Iterator[tuple]:
    """RMSE over the target's standard deviation, for each ordered pair of instruments."""
    for name, train in TRAIN.items():
        instruments, y = data.spectra(name)
        for (a, b), seed in itertools.product(itertools.permutations(instruments, 2), config.seeds):
            order = np.random.default_rng(seed).permutation(len(y))
            fitted, spare, test = np.split(order, [train, train + max(config.pairs)])
            plain = pls(a[fitted], y[fitted])
            for count in config.pairs:
                case = Case(a[fitted], y[fitted], a[spare[:count]], b[spare[:count]])
                found = [(*key, model(b[test])) for *key, model in methods(case, plain, config)]
                for *key, predictions in [*found, ("first instrument", "", plain(a[test]))]:
                    error = np.sqrt(np.mean((np.asarray(predictions) - y[test]) ** 2)) / y.std()
                    yield count, *key, name, error


def run(config: Config) -> Report:
    """No labels exist to tune a peer on, so each gets the setting that is best on the test rows."""
    table = pd.DataFrame(errors(config), columns=["pairs", "method", "setting", "data", "error"])
    logs, keys = table.assign(error=np.log(table.error)), ["pairs", "method", "setting"]
    means = logs.pivot_table("error", keys, "data").assign(both=logs.groupby(keys).error.mean())
    best = np.exp(means).reset_index().sort_values(["pairs", "both"]).drop_duplicates(keys[:2])
    peers = best[~best.method.isin([OURS, *REFERENCES])].groupby("pairs").both.min()
    return Report(best.assign(over_best_peer=best.both / best.pairs.map(peers)))
