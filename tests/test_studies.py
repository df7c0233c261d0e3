"""The experiments that need no outside data, at a small size."""

import numpy as np
import pytest

from experiments import boundary, data, variance


def test_the_boundary_turns_from_the_tilted_rule_to_upright():
    config = boundary.Config(seed=0, rows=60, tilt=0.8, strength=0.5, ridge=5.0, steps=[0, 2, 6])
    report, (x, y) = boundary.run(config), boundary.sample(config)
    weights = report.table[["weight_s", "weight_u"]].to_numpy()
    for fitted, left in zip(weights, [1, 0.5**2, 0.5**6, 0], strict=True):
        r = np.diag([1, left])
        expected = r @ x.T @ np.linalg.solve(x @ r @ x.T + 5 * np.eye(60), y)
        np.testing.assert_allclose(fitted, expected, atol=1e-10)
    assert report.table.degrees[0] == pytest.approx(np.degrees(np.arctan(0.8)), abs=10)
    assert (np.diff(report.table.degrees) < 0).all()
    for line, normal in zip(report.figure.axes[0].lines[2:], weights, strict=True):
        along = np.subtract(line.get_xy2(), line.get_xy1())
        assert along @ normal == pytest.approx(0, abs=1e-12)


def test_the_measured_variance_meets_the_tight_bound_and_falls_along_the_path():
    config = variance.Config(
        seed=0,
        rows=40,
        draws=1000,
        noise=0.5,
        lengthscale=0.5,
        ridge=0.1,
        rank=6,
        strength=0.8,
        steps=4,
    )
    table = variance.run(config).table
    assert (table.standard_error < 0.02 * table.variance).all()
    assert (abs(table.variance - table.tight) < 3 * table.standard_error).all()
    assert (table.variance < table.simple).all()
    assert (np.diff(table.variance) < 0).all()
    assert (np.diff(table.squared_bias) > 0).all()


def test_a_split_is_disjoint_and_standardised_on_its_training_rows():
    index = np.arange(20.0)
    train, test = data.Table(index[:, None], index, index.astype(str)).split(0, 12, 100)
    assert (len(train.y), sorted([*train.y, *test.y])) == (12, list(index))
    for part in (train, test):
        np.testing.assert_allclose(part.x[:, 0], (part.y - train.y.mean()) / train.y.std())
        np.testing.assert_array_equal(part.z, part.y.astype(str))
