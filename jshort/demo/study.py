"""Learn which candidate is the nuisance, beside every other use of the same data."""

import itertools
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits

from jshort import Model, fit, kernels, learn, subspaces
from jshort._progress import Progress, reporting
from jshort.demo.ink import PAIRS, Images, Split, split

RANKS = {"recoloured": 64, "mirrored": 16, "upside down": 16}
LEARNED = "Learned"


@dataclass(frozen=True)
class SplitResult:
    """One split's result."""

    data: Split
    keep: dict[str, float]
    accuracy: dict[str, float]


def digits() -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's 8×8 digits, with pixels in [0, 1], and their labels."""
    pixels, labels = map(np.asarray, load_digits(return_X_y=True))
    return pixels.reshape(-1, 8, 8) / 16, labels


def run(
    grey: np.ndarray,
    labels: np.ndarray,
    seeds: int = 5,
    lengthscale: float = 8.0,
    ridge: float = 0.01,
    progress: Progress = False,
) -> list[SplitResult]:
    outcomes = []
    with reporting(progress, "Learning on each split") as report:
        report(0, seeds)
        for seed in range(seeds):
            outcomes.append(_run_one(split(grey, labels, seed), kernels.RBF(lengthscale), ridge))
            report(seed + 1, seeds)
    return outcomes


def collect(outcomes: list[SplitResult], field: str) -> dict[str, np.ndarray]:
    """The field "keep" or "accuracy", as each name's values over the splits."""
    tables = [getattr(outcome, field) for outcome in outcomes]
    return {name: np.array([table[name] for table in tables]) for name in tables[0]}


def _run_one(data: Split, kernel: kernels.Kernel, ridge: float) -> SplitResult:
    train, validation = data.train, data.validation
    first, *others = (subspaces.pairs(train.x[:PAIRS], data.moved[n], RANKS[n]) for n in RANKS)
    result = learn(
        kernel,
        train.x,
        train.y,
        sum(others, first),
        validation=(validation.x, validation.y),
        ridge=ridge,
        intercept=False,
    )
    sources = {name: (moved, train.y[:PAIRS]) for name, moved in data.moved.items()}
    sources |= {"train": (train.x, train.y), "validation": (validation.x, validation.y)}

    def plain(*names: str) -> Model:
        x, y = (np.concatenate(arrays) for arrays in zip(*map(sources.get, names), strict=True))
        return fit(kernel, x, y, None, ridge=ridge, intercept=False)

    choices = (names for size in (1, 2, 3) for names in itertools.combinations(RANKS, size))
    augmented = [plain("train", *names) for names in choices]
    models = {
        "Plain": result.problem.keep(1),
        "Validation rows only": plain("validation"),
        "Both pooled": plain("train", "validation"),
        "Augmented with all": augmented[-1],
        "Best augmentation by validation": max(augmented, key=lambda m: _accuracy(m, validation)),
        "All shorted": result.problem.keep(0),
        LEARNED: result.model,
    }
    return SplitResult(
        data,
        keep=dict(zip(RANKS, result.keep.tolist(), strict=True)),
        accuracy={name: _accuracy(model, data.test) for name, model in models.items()},
    )


def _accuracy(model: Model, images: Images) -> float:
    return float(np.mean(np.argmax(np.asarray(model.predict(images.x)), axis=1) == images.labels))
