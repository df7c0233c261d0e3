"""Food sentiment in reviews, where a mention of the room gives the label away in training."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import jshort
from experiments import data
from experiments.common import Report, Settings
from jshort import kernels, losses, subspaces

OPINIONS = ["Negative", "Positive"]
TRAIN, TEST, PAIRS = (570, 30, 30, 570), 250, 60
"""The rows in each group, for training and for testing, and the pairs for each candidate."""

Predict = Callable[[np.ndarray], np.ndarray]


class Config(Settings):
    path: str
    encoder: str
    seeds: list[NonNegativeInt]
    validation_rows: list[PositiveInt]


@dataclass(frozen=True)
class Rows:
    x: np.ndarray
    groups: np.ndarray
    """Twice the label, plus one if ambiance or noise is mentioned."""

    @property
    def y(self) -> np.ndarray:
        return self.groups // 2


def load(config: Config) -> tuple[pd.DataFrame, np.ndarray]:
    reviews = pd.read_csv(config.path, dtype=str, keep_default_na=False)
    reviews["room"] = reviews.ambiance.isin(OPINIONS) | reviews.noise.isin(OPINIONS)
    group = 2 * (reviews.food == "Positive") + reviews.room
    reviews["group"] = group.where(reviews.food.isin(OPINIONS))
    cache = data.FOLDER / f"{Path(config.path).stem}-{Path(config.encoder).name}.npy"
    if not cache.exists():
        from sentence_transformers import SentenceTransformer

        cache.parent.mkdir(exist_ok=True)
        np.save(cache, SentenceTransformer(config.encoder).encode(list(reviews.description)))
    return reviews, np.load(cache)


def edits(reviews: pd.DataFrame, aspect: str) -> np.ndarray:
    """The row numbers of two edits of one review that differ in this aspect alone."""
    others = ["original_id", *({"food", "service", "room"} - {aspect})]
    sides = (False, True) if aspect == "room" else OPINIONS
    a, b = (reviews[reviews[aspect] == side].reset_index() for side in sides)
    return a.merge(b, on=sorted(others))[["index_x", "index_y"]].to_numpy()


def split(reviews: pd.DataFrame, x: np.ndarray, seed: int, validation: int) -> tuple:
    """Training, validation and test rows from different reviews, and the candidates' pairs."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(reviews.original_id.unique())
    ends = [len(ids) * 3 // 5, len(ids) * 3 // 4]
    pools = [reviews[reviews.original_id.isin(part)] for part in np.split(ids, ends)]

    def draw(pool: pd.DataFrame, counts: tuple[int, ...]) -> Rows:
        members = (rng.permutation(pool.index[pool.group == g]) for g in range(4))
        rows = np.concatenate([group[:count] for group, count in zip(members, counts, strict=True)])
        return Rows(x[rows], reviews.group.to_numpy()[rows].astype(int))

    train, test = draw(pools[0], TRAIN), draw(pools[2], (TEST,) * 4)
    chosen = (rng.permutation(edits(pools[0], a))[:PAIRS] for a in ("food", "service", "room"))
    candidates = sum(subspaces.pairs(x[rows[:, 0]], x[rows[:, 1]]) for rows in chosen)
    return train, draw(pools[1], (validation // 4,) * 4), test, candidates


def balancing(groups: np.ndarray) -> np.ndarray:
    return len(groups) / 4 / np.bincount(groups)[groups]


def logistic(rows: Rows, judged: int, weights: np.ndarray | None = None) -> Predict:
    """The penalty is cross-validated on the last `judged` rows, which are the validation rows."""
    others = np.arange(len(rows.x) - judged)
    folds = StratifiedKFold(5).split(rows.x[-judged:], rows.groups[-judged:])
    splits = [(np.r_[others, a + len(others)], b + len(others)) for a, b in folds]
    model = LogisticRegressionCV(cv=splits, scoring="neg_log_loss", max_iter=1000)
    with threadpool_limits(1):  # on so few rows, more threads only wait for each other
        return model.fit(rows.x, rows.y, weights).predict


def methods(
    train: Rows, validation: Rows, candidates: subspaces.Subspace
) -> Iterator[tuple[str, str, Predict]]:
    """What each method knows beside the validation rows, its name and its model."""

    def learned(subspace: subspaces.Subspace | None, **options: object) -> Predict:
        rows = validation.x, validation.y
        model = jshort.learn(kernels.Linear(), train.x, train.y, subspace, rows, **options).model
        return lambda x: np.asarray(model.predict(x)) > 0.5

    both = Rows(np.vstack([train.x, validation.x]), np.r_[train.groups, validation.groups])
    judged, worst = len(validation.x), losses.worst_group(validation.groups)
    room, weights = subspaces.groups(train.groups % 2), balancing(train.groups)
    yield "nothing", "logistic, pooled", logistic(both, judged)
    yield "nothing", "DFR", logistic(validation, judged)
    yield "nothing", "learn", learned(None)
    yield "pairs", "learn", learned(candidates)
    yield "pairs", "learn, worst-group loss", learned(candidates, loss=worst)
    yield (
        "groups",
        "logistic, pooled and reweighted",
        logistic(both, judged, balancing(both.groups)),
    )
    yield "groups", "learn", learned(room)
    yield "groups", "learn, worst-group loss", learned(room, loss=worst)
    yield "groups", "learn, reweighted", learned(room, sample_weight=weights)


def run(config: Config) -> Report:
    (reviews, x), lines = load(config), []
    for count, seed in itertools.product(config.validation_rows, config.seeds):
        train, validation, test, candidates = split(reviews, x, seed, count)
        for knows, name, predict in methods(train, validation, candidates):
            right = pd.Series(predict(test.x) == test.y).groupby(test.groups).mean()
            lines.append((count, knows, name, right.min(), right.mean()))
    keys = ["validation_rows", "knows", "method"]
    table = pd.DataFrame(lines, columns=[*keys, "worst", "mean"]).groupby(keys, sort=False)
    figures = table.mean().join(table.sem(), rsuffix="_error")
    return Report(figures.reset_index())
