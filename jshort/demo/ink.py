"""Grey images drawn in coloured ink, whose colour gives the label away in training only."""

import colorsys
from dataclasses import dataclass

import numpy as np

CLASSES = 10
INKS = np.array([colorsys.hsv_to_rgb(i / CLASSES, 1, 1) for i in range(CLASSES)], np.float32)
TRAIN, PAIRS, AGREEMENT = 1000, 300, 0.99


@dataclass(frozen=True)
class Images:
    x: np.ndarray
    """(n, height, width, 3), in [0, 1]."""
    labels: np.ndarray
    inks: np.ndarray

    @property
    def y(self) -> np.ndarray:
        return np.eye(CLASSES, dtype=np.float32)[self.labels]


@dataclass(frozen=True)
class Split:
    train: Images
    validation: Images
    test: Images
    moved: dict[str, np.ndarray]
    """The first `PAIRS` training images under each candidate nuisance."""


def split(
    grey: np.ndarray, labels: np.ndarray, seed: int, train: int = TRAIN, validation: int = 50
) -> Split:
    """Shuffle and colour `grey`, of shape (n, height, width). What is left over is for testing."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(grey))
    grey, labels = grey[order].astype(np.float32), labels[order]
    inks = rng.integers(CLASSES, size=len(grey))
    inks[:train] = np.where(rng.random(train) < AGREEMENT, labels[:train], inks[:train])
    x = _draw(grey, inks)
    moved = {
        "recoloured": _draw(grey[:PAIRS], rng.integers(CLASSES, size=PAIRS)),
        "mirrored": x[:PAIRS, :, ::-1],
        "upside down": x[:PAIRS, ::-1],
    }
    ranges = slice(train), slice(train, train + validation), slice(train + validation, None)
    first, second, third = (Images(x[rows], labels[rows], inks[rows]) for rows in ranges)
    return Split(first, second, third, moved)


def _draw(grey: np.ndarray, inks: np.ndarray) -> np.ndarray:
    return grey[..., None] * INKS[inks][:, None, None]
