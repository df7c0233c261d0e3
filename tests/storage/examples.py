"""One small table, so that every test shares its compiled shapes."""

import numpy as np

rng = np.random.default_rng(0)
SITE = np.repeat(["north", "south", "west"], 8)
X = rng.normal(size=(24, 3)) + (SITE == "north")[:, None]
Y = np.sin(X[:, 2]) + X[:, 0]
CLASSES = np.where(np.median(Y) < Y, "high", "low")


def assert_identical(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.dtype.kind != "f" or np.isfinite(actual).all()
