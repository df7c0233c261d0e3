"""Natural shifts with a dozen labelled rows after them, and a useless candidate nuisance."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt
from sklearn.linear_model import RidgeClassifierCV
from sklearn.preprocessing import StandardScaler

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, subspaces
from jshort.demo.study import digits

MOST_ROWS = 1000
Rows = tuple[np.ndarray, np.ndarray]


class Config(Settings):
    shifts: list[str]
    labelled_rows: PositiveInt
    seeds: list[NonNegativeInt]


def domains(name: str) -> tuple[Rows, Rows]:
    """Features and classes, before the shift and after it."""
    match name:
        case "digits":  # from MNIST's writers and scanner to those of scikit-learn's digits
            (large, labels), (small, others) = data.mnist5k(), digits()
            boxed = large[:, 4:24, 4:24].repeat(2, axis=1).repeat(2, axis=2)
            shrunk = boxed.reshape(-1, 8, 5, 8, 5).mean(axis=(2, 4))
            return (shrunk.reshape(-1, 64), labels), (small.reshape(-1, 64), others)
        case "tablets":  # from one spectrometer to another; is the dose above the median?
            (first, second), dose = data.spectra("tablet")
            high = dose > np.median(dose)
            return (first[:300], high[:300]), (second[300:], high[300:])
        case "penguins":  # from one species to another; which sex?
            rows = data.frame("penguins")
            return _parted(rows, "sex", rows.species == "Adelie", rows.species == "Gentoo")
        case "ames":  # from houses built after 1960 to those before 1950; over $130,000?
            rows = data.frame("ames")
            built, dear = rows.pop("Year_Built"), rows.pop("log_Sale_Price") > np.log(130_000)
            return _parted(rows.assign(dear=dear), "dear", built > 1960, built < 1950)
    raise ValueError(f"{name!r} is not one of digits, tablets, penguins, ames")


def _parted(rows: pd.DataFrame, target: str, before: pd.Series, after: pd.Series) -> tuple:
    x = rows.select_dtypes("number").to_numpy(float)
    x, y = StandardScaler().fit(x[before]).transform(x), rows[target].to_numpy()
    return (x[before], y[before]), (x[after], y[after])


def methods(train: Rows, labelled: Rows, new: np.ndarray, seed: int) -> Iterator[tuple]:
    """Each peer is a ridge classifier, with its ridge chosen by leave-one-out as ours is."""
    (x, y), (n, m) = train, (len(train[0]), len(labelled[0]))
    both = np.vstack([x, labelled[0]]), np.concatenate([y, labelled[1]])
    fits = {"plain": train, "pooled": both, "validation only": labelled}
    fits["reweighted"] = *both, np.r_[np.ones(n), np.full(m, n / m)]
    for name, rows in fits.items():
        alphas = x.var(axis=0).sum() * np.logspace(-7, 4, 23)
        yield name, RidgeClassifierCV(alphas).fit(*rows).predict(new)
    classes, noise = np.unique(y), np.random.default_rng([1, seed]).normal(size=n)
    validation = labelled[0], labelled[1][:, None] == classes
    result = jshort.learn(
        kernels.Linear(), x, y[:, None] == classes, subspaces.covariates(noise), validation
    )
    yield "learn", classes[np.argmax(np.asarray(result.model.predict(new)), axis=1)]


def run(config: Config) -> Report:
    lines = []
    for name in config.shifts:
        (x, y), (x_new, y_new) = domains(name)
        for seed in config.seeds:
            rng = np.random.default_rng(seed)
            fitted = rng.permutation(len(x))[:MOST_ROWS]
            labelled, test = np.split(rng.permutation(len(x_new)), [config.labelled_rows])
            rows = (x[fitted], y[fitted]), (x_new[labelled], y_new[labelled])
            for method, predictions in methods(*rows, x_new[test], seed):
                lines.append((name, method, np.mean(predictions == y_new[test])))
    table = pd.DataFrame(lines, columns=["shift", "method", "accuracy"])
    table = table.pivot_table("accuracy", "shift", "method", sort=False)
    lead = table["learn"] - table.drop(columns="learn").max(axis=1)
    return Report(table.assign(lead=lead).reset_index())
