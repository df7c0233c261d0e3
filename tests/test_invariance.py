"""What must not matter: the order of rows, units, origins, the coding of groups, a loss's scale.

Shapes are fixed, so that each solver compiles once in each precision.
"""

from typing import NamedTuple

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.tree_util import Partial
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, solvers, subspaces
from tests import reference as ref

ROWS, FEATURES, LANDMARKS, KEEP, RIDGE, LENGTHSCALE = 400, 5, 20, 0.25, 0.5, 2.0
ATOL = {np.float32: 5e-4, np.float64: 1e-8}

seeds = st.integers(0, 2**32 - 1)
units = st.integers(-18, 18).map(lambda power: 10 ** (power / 3))
origins = st.integers(-1000, 1000)
few = settings(max_examples=6)


@pytest.fixture(autouse=True, scope="module")
def default_solver_as_on_many_rows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jshort.solvers.refined.FEWEST", ROWS)
        patch.setattr("jshort.solvers.tiles.TILE", ROWS // 3)
        yield


class Table(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    site: np.ndarray
    new: np.ndarray
    landmarks: np.ndarray
    unit: float = 1.0
    """Of x, which the lengthscale follows, or under a linear kernel the ridge."""


def table(seed):
    x, y, z, new = ref.table(ROWS, FEATURES, seed)
    return Table(x, y, z[:, 0], np.digitize(z[:, 1], [-0.5, 0.5]), new, x[:LANDMARKS])


def subspace(t):
    return subspaces.covariates(t.z) + subspaces.groups(t.site)


def nuisance(t):
    return np.column_stack([t.z, ref.one_hot(t.site)])


class Way(NamedTuple):
    solver: str
    explicit: bool
    dtype: type

    def predict(self, t):
        x, y, landmarks = (a.astype(self.dtype) for a in (t.x, t.y, t.landmarks))
        kernel = kernels.Linear() if self.explicit else kernels.RBF(LENGTHSCALE * t.unit)
        ridge = RIDGE * t.unit**2 if self.explicit else RIDGE
        solver = {
            "default": None,
            "cholesky": solvers.Cholesky(),
            "cg": solvers.CG(),
            "nystrom": solvers.Nystrom(landmarks),
        }[self.solver]
        with jax.enable_x64(self.dtype == np.float64):
            model = jshort.fit(kernel, x, y, subspace(t), KEEP, ridge, solver=solver)
            predictions = model.predict(t.new)
        assert predictions.dtype == self.dtype
        return np.asarray(predictions, float)

    def agree(self, actual, expected, origin=0):
        """Numbers that far from zero lose this much when they are stored, whatever the solver."""
        stored = 4 * abs(origin) * np.finfo(self.dtype).eps
        assert_allclose(actual, expected, rtol=0, atol=ATOL[self.dtype] + stored)


# On explicit features, the exact solvers all factorise the same scatter.
SOLVERS = [(name, False) for name in ("default", "cholesky", "cg", "nystrom")] + [("default", True)]
every_way = pytest.mark.parametrize(
    "way",
    [Way(*solver, dtype) for solver in SOLVERS for dtype in ATOL],
    ids=lambda way: f"{way.solver}-{'explicit' if way.explicit else 'rbf'}-{way.dtype.__name__}",
)


@every_way
@few
@given(seeds)
def test_every_way_agrees_with_the_dense_reference(way, seed):
    t, exact = table(seed), ref.linear if way.explicit else ref.rbf(LENGTHSCALE)

    def projected(a, b):
        inner = exact(t.landmarks, t.landmarks)
        return exact(a, t.landmarks) @ np.linalg.solve(inner, exact(t.landmarks, b))

    kernel = projected if way.solver == "nystrom" else exact
    way.agree(way.predict(t), ref.kept_ridge(kernel, t.x, t.y, nuisance(t), t.new, KEEP, RIDGE))


@every_way
@few
@given(seeds)
def test_the_order_of_rows_and_of_landmarks_changes_nothing(way, seed):
    t, order = table(seed), np.random.default_rng(seed).permutation(ROWS)
    shuffled = Table(t.x[order], t.y[order], t.z[order], t.site[order], t.new, t.landmarks[::-1])
    way.agree(way.predict(shuffled), way.predict(t))


@every_way
@few
@given(seeds, units, origins)
def test_the_units_and_origin_of_x_change_nothing(way, seed, unit, origin):
    t = table(seed)
    moved = {name: unit * (getattr(t, name) + origin) for name in ("x", "new", "landmarks")}
    way.agree(way.predict(t._replace(**moved, unit=unit)), way.predict(t), origin)


@every_way
@few
@given(seeds, units, origins, st.sampled_from([1, -1]))
def test_the_units_and_origin_of_y_carry_through(way, seed, unit, origin, sign):
    t = table(seed)
    moved = way.predict(t._replace(y=sign * unit * (t.y + origin)))
    way.agree(moved / (sign * unit) - origin, way.predict(t), origin)


@every_way
@few
@given(seeds, units, origins, st.sampled_from([1, -1]))
def test_the_units_and_origin_of_z_change_nothing(way, seed, unit, origin, sign):
    t = table(seed)
    way.agree(way.predict(t._replace(z=sign * unit * (t.z + 1000 * origin))), way.predict(t))


@every_way
@few
@given(seeds, st.sampled_from([["a", "B", "é"], [-7, 0, 10**12], [0.5, 1.5, 2.5]]), st.data())
def test_the_coding_of_groups_changes_nothing(way, seed, names, data):
    t, names = table(seed), np.array(data.draw(st.permutations(names)))
    way.agree(way.predict(t._replace(site=names[t.site])), way.predict(t))


def scaled_error(scale, predictions, targets):
    return scale * (predictions - targets) ** 2


@pytest.mark.parametrize("dtype", ATOL)
@few
@given(seeds, units)
def test_the_scale_of_a_loss_changes_nothing_that_is_learned(dtype, seed, unit):
    x, y, z, _ = (a.astype(dtype) for a in ref.table(120, FEATURES, seed))
    validation = x[60:], y[60:] - z[60:, 0] / 2

    def learn(scale):
        loss, removable = (
            Partial(scaled_error, np.array(scale, dtype)),
            subspaces.covariates(z[:60, 0]),
        )
        with jax.enable_x64(dtype == np.float64):
            result = jshort.learn(
                kernels.Linear(), x[:60], y[:60], removable, validation, steps=8, loss=loss
            )
            return np.asarray(result.model.predict(x)), np.asarray(result.losses) / scale

    (expected, losses), (actual, scaled_losses) = learn(1.0), learn(unit**2)
    assert losses.min() < losses[0]
    assert_allclose(scaled_losses, losses, rtol=ATOL[dtype])
    assert_allclose(actual, expected, rtol=0, atol=ATOL[dtype])
