"""What is drawn is compared with dense fits, one for each step."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import jshort
from jshort import kernels, plots, subspaces
from tests import reference

X, Y, Z, NEW = reference.table(outputs=2)
NEW_Y, NEW_Z = np.sin(NEW[:, :2]), NEW[:, 0]
STEPS, RBF = 4, reference.rbf(2.0)


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def halving(y):
    problem = jshort.prepare(kernels.RBF(2.0), X, y, subspaces.covariates(Z))
    return problem.path([np.eye(2) / 2] * STEPS)


def dense(y, x):
    return np.array([reference.shorted_ridge(RBF, X, y, Z, x, 0.5**n) for n in range(STEPS + 1)])


@pytest.mark.parametrize("columns", [0, slice(None)], ids=["one output", "two outputs"])
def test_path_draws_error_leak_and_effective_dimension(columns):
    y, new_y = Y[:, columns], NEW_Y[:, columns]
    predictions = dense(y, NEW)
    expected = (
        [np.mean((step - new_y) ** 2) for step in predictions],
        [reference.adjusted_r2(step, NEW_Z) for step in predictions],
        np.einsum("sii->s", dense(np.eye(len(X)), X)),
    )
    for ax, values in zip(plots.path(halving(y), NEW, new_y, NEW_Z), expected, strict=True):
        assert np.ptp(values) > 0
        np.testing.assert_allclose(ax.lines[0].get_xydata(), list(enumerate(values)), atol=1e-8)


def test_energy_draws_what_each_step_removed_and_left():
    task = np.diag([1.0, 4.0, 2.0])
    ax = plots.energy(jshort.greedy(task, 3), task)
    bars = [(bar.get_center()[0], bar.get_height()) for bar in ax.patches]
    np.testing.assert_allclose(bars, [(1, 4), (2, 2), (3, 1)], atol=1e-12)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), list(enumerate([7, 3, 1, 0])), atol=1e-12)


@pytest.mark.parametrize("output", [None, 0, 1])
def test_contributions_draws_each_move_with_rows_sorted_by_their_total(output):
    path = halving(Y[:, 0] if output is None else Y)
    (image,) = plots.contributions(path, NEW, output=output).images
    moves = np.diff(dense(Y[:, output or 0], NEW), axis=0).T
    np.testing.assert_allclose(image.get_array(), sorted(moves, key=sum), atol=1e-8)
    assert image.get_extent()[:2] == [0.5, STEPS + 0.5]
    assert image.norm(0) == 0.5


def test_given_axes_are_drawn_on_and_no_figure_is_opened():
    path, (*three, fourth, fifth) = halving(Y[:, 0]), Figure().subplots(5)
    assert plots.path(path, NEW, NEW_Y[:, 0], NEW_Z, three) is three
    assert plots.energy(path.trajectory, np.eye(2), fourth) is fourth
    assert plots.contributions(path, NEW, fifth) is fifth
    assert all(ax.has_data() for ax in (*three, fourth, fifth))
    assert plt.get_fignums() == []


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda path: plots.contributions(path, NEW), "output must be from 0 to 1"),
        (lambda path: plots.contributions(path, NEW, output=2), "output must be from 0 to 1"),
        (lambda path: plots.path(path, NEW, NEW_Y[:, :1], NEW_Z), "y must have shape"),
        (lambda path: plots.path(path, NEW, NEW_Y, NEW_Z, Figure().subplots()), "three axes"),
    ],
)
def test_bad_input_is_named_before_a_figure_is_opened(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(halving(Y))
    assert plt.get_fignums() == []
