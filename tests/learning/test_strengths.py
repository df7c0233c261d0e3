import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref


def shortcut(n, linked, seed):
    """Feature 0 is a noisy view of the target. Feature 1 is a clean one, but only if `linked`."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, 4)), rng.normal(size=n)
    x[:, 0] = y + 0.5 * rng.normal(size=n)
    if linked:
        x[:, 1] = y + 0.1 * rng.normal(size=n)
    return x, y


(X, Y), (X_VAL, Y_VAL) = shortcut(200, True, 0), shortcut(100, False, 1)
CANDIDATES = subspaces.directions(np.eye(4)[:, 0]) + subspaces.directions(np.eye(4)[:, 1])

AS_GIVEN = {"ridge": 1.0, "pool": False}
"""With these, `learn` minimises the validation loss and nothing else."""


def error(model, x=X_VAL, y=Y_VAL):
    return float(np.mean((np.asarray(model.predict(x), float) - y) ** 2))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("ridge", "unit"), [(1.0, 1.0), (1e-5, 1e-9), (1e-2, 1e9), (30.0, 1.0)])
def test_the_defaults_find_the_shortcut_whatever_the_ridge_scale_and_precision(dtype, ridge, unit):
    x, y, validation = X.astype(dtype), (unit * Y).astype(dtype), (X_VAL, unit * Y_VAL)
    result = jshort.learn(kernels.Linear(), x, y, CANDIDATES, validation, ridge, pool=False)
    grid = jshort.prepare(kernels.Linear(), X, Y, CANDIDATES, ridge)
    cores = [np.diag([1, left]) for left in np.logspace(-10, 0, 41)]
    best = min(error(grid.solve(core)) for core in cores)
    assert result.losses.dtype == dtype and result.losses.shape == (300,)
    assert error(result.model, y=unit * Y_VAL) / unit**2 <= 1.002 * best < 0.3
    assert result.remaining[1] < 0.05 * result.remaining[0]


def test_on_a_random_split_it_learns_to_keep_the_nuisance():
    validation = shortcut(100, True, 2)
    result = jshort.learn(
        kernels.RBF(3.0), X, Y, subspaces.covariates(X[:, 1]), validation, 0.01, pool=False
    )
    assert error(result.model, *validation) <= 1.001 * error(result.problem.keep(1), *validation)


def overlapping(kernel, dtype=np.float64):
    x, y, z, new = ref.table(d=6)
    labels = np.digitize(z[:, 1], [-0.5, 0.5])
    subspace = subspaces.covariates(z[:, 0]) + subspaces.groups(labels) + subspaces.covariates(z)
    problem = jshort.prepare(kernel, x.astype(dtype), y.astype(dtype), subspace, 0.1)
    return problem, x, np.column_stack([z, ref.one_hot(labels)]), new


@pytest.mark.parametrize("kernel", [kernels.RBF(2.0), kernels.Linear()], ids=["dual", "primal"])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-10), (np.float32, 1e-4)])
def test_overlapping_parts_at_full_strength_leave_no_covariance(kernel, dtype, atol):
    problem, x, z, _ = overlapping(kernel, dtype)
    predictions = np.asarray(jshort.Removal(jnp.full(3, 100.0)).solve(problem).predict(x))
    assert_allclose((z - z.mean(0)).T @ predictions / len(x), 0, atol=atol)


def test_each_effect_is_the_soft_projection_onto_the_part_as_the_core_sees_it():
    problem, _, _, new = overlapping(kernels.RBF(2.0))
    removal = jshort.Removal(jnp.array([-3.0, 1.0, -5.0]))
    core, steps = (
        np.eye(6),
        zip(problem.parts, removal.remaining(problem), removal.effects(problem), strict=True),
    )
    for basis, remaining, effect in steps:
        seen = ref.power(core, 0.5) @ basis
        assert_allclose(effect, (1 - remaining) * seen @ np.linalg.pinv(seen), atol=1e-9)
        core = ref.step(core, np.asarray(effect))
    assert_allclose(removal.core(problem), core, atol=1e-10)
    assert_allclose(
        removal.solve(problem).predict(new), problem.solve(core).predict(new), atol=1e-8
    )


@pytest.mark.parametrize("effects", [False, True])
def test_the_gradient_in_the_removal_matches_finite_differences(effects):
    problem, _, _, new = overlapping(kernels.RBF(2.0))
    start = jax.tree.map(lambda a: a - 0.3, jshort.Removal.init(problem, effects))
    check_grads(jax.jit(lambda removal: removal.solve(problem).predict(new)), (start,), 1, ["rev"])


def test_the_result_is_its_best_iterate_and_its_effects_give_its_core():
    reports = []
    result = jshort.learn(
        kernels.Linear(),
        X,
        Y,
        CANDIDATES,
        (X_VAL, Y_VAL),
        **AS_GIVEN,
        progress=lambda *a: reports.append(a),
    )
    assert_allclose(error(result.model), result.losses.min())
    assert_allclose(jshort.trajectory(result.effects).operators[-1], result.core, atol=1e-12)
    assert_allclose(np.diag(result.core), result.remaining, atol=1e-12)
    assert reports[-1] == (300, 300) and reports == sorted(reports)


def factorisations(jaxpr, size, in_loop=False):
    """For each Cholesky factorisation of this size, whether it is inside a while loop."""
    for eqn in jaxpr.eqns:
        if eqn.primitive.name == "cholesky" and eqn.invars[0].aval.shape[-1] == size:
            yield in_loop
        for inner in jax.extend.core.jaxprs_in_params(eqn.params):
            yield from factorisations(inner, size, in_loop or eqn.primitive.name == "while")


@pytest.mark.parametrize(
    ("train", "expected"),
    [
        ("strengths", [False]),
        ("effects", [False]),
        ("directions", [False]),
        ("ridge", [True, False]),
    ],
)
def test_only_what_needs_a_new_factorisation_pays_for_one(train, expected):
    def learn(y):
        subspace = subspaces.covariates(X[:, 1])
        return jshort.learn(kernels.RBF(3.0), X, y, subspace, (X_VAL, Y_VAL), 1.0, train).model

    assert list(factorisations(jax.make_jaxpr(learn)(Y).jaxpr, len(X))) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": ("strength",)}, "train takes one or more of strengths"),
        ({"validation": X_VAL}, r"validation must be a pair \(x, y\)"),
        ({"validation": (X_VAL, Y_VAL[1:])}, "validation x has 100 rows, but validation y has 99"),
        ({"validation": (X_VAL, Y_VAL[:, None])}, r"validation targets have shape \(100, 1\)"),
        ({"validation": (X_VAL, Y_VAL * np.nan)}, "validation y contains NaN in row 0"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"keep": 0.5}, "keep fixes the removal"),
        ({"train": "kernel"}, "nothing to train"),
        ({"loss": lambda p, y: jnp.log(-(p**2))}, "loss is NaN or infinite at the first step"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        jshort.learn(kernels.Linear(), X, Y, CANDIDATES, **{"validation": (X_VAL, Y_VAL)} | changes)


def test_directions_that_float32_cannot_resolve_do_not_stop_the_others(float32):
    x, x_val = X[:, :2], X_VAL[:, :2]
    first, second = (subspaces.pairs(x[:100], x[:100] + X[:100, 2:3] * e, 8) for e in np.eye(2))
    with pytest.warns(RuntimeWarning, match="too faint for float32"):
        result = jshort.learn(
            kernels.RBF(10.0), x, Y, first + second, (x_val, Y_VAL), 0.01, pool=False
        )
    assert result.limited and not result.diverged
    assert_allclose(error(result.model, x_val), result.losses.min(), rtol=0.02)
    assert result.losses.min() < 0.5 * result.losses[0]
