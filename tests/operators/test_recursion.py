import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import jshort
from tests import reference as ref


def effects(count=4, size=3):
    rng = np.random.default_rng(0)
    return np.stack([ref.random_effect(rng, size) for _ in range(count)])


def test_a_trajectory_of_effects_that_do_not_commute_is_the_dense_recursion():
    expected = [ref.with_spectrum(np.random.default_rng(1), [0.5, 2, 9])]
    for effect in effects():
        expected.append(ref.step(expected[-1], effect))
    steps = jshort.trajectory(effects(), expected[0])
    assert_allclose(steps.operators, expected, atol=1e-12)
    assert_allclose(steps.residuals, -np.diff(expected, axis=0), atol=1e-12)
    assert_allclose(jshort.step(expected[2], effects()[2]), expected[3], atol=1e-12)


def test_a_trajectory_is_differentiable_from_the_identity():
    last = jax.jit(lambda effects: jshort.trajectory(effects).operators[-1])
    check_grads(last, (0.1 + 0.8 * effects() - 0.1 * (1 - np.eye(3)),), 2, ["rev"], eps=1e-5)


def test_a_trajectory_is_one_scan_however_long():
    short, long = (str(jax.make_jaxpr(jshort.trajectory)(effects(n))) for n in (2, 9))
    assert short.count("eigh[") == long.count("eigh[") == 1


def test_nothing_is_left_after_a_full_projection_and_the_recursion_can_go_on():
    everything = jshort.soft_projection(effects(1)[0], np.ones(3))
    nothing = jshort.step(np.eye(3), everything)
    assert not np.any(nothing) and not np.any(jshort.step(nothing, everything))


def test_a_soft_projection_orthonormalises_in_order():
    directions = np.random.default_rng(0).normal(size=(5, 3)) * [1e-8, 1, 1e8]
    q = np.linalg.qr(directions)[0]
    assert_allclose(
        jshort.soft_projection(directions, [1, 0.3, 0]), (q * [1, 0.3, 0]) @ q.T, atol=1e-12
    )
    check_grads(jshort.soft_projection, (q + 0.1, np.array([0.9, 0.3, 0.5])), order=1)


@pytest.mark.parametrize("strengths", [[1.0, 0.5], [0.0, 1.0]])
def test_equal_directions_count_once_and_have_a_finite_gradient(strengths):
    twice, strengths = jnp.array([[1.0, 1.0], [2.0, 2.0]]), jnp.array(strengths)
    expected = strengths[0] * np.array([[1, 2], [2, 4]]) / 5
    assert_allclose(jshort.soft_projection(twice, strengths), expected, atol=1e-14)

    def left(directions, strengths):
        return jshort.trajectory(
            jnp.stack([jshort.soft_projection(directions, strengths)] * 2)
        ).operators.sum()

    assert all(np.isfinite(g).all() for g in jax.grad(left, (0, 1))(twice, strengths))


BAD = {
    r"effects\[1\] must satisfy 0 ≤ T ≤ I, but has the eigenvalue 1.001": lambda: jshort.trajectory(
        [np.eye(2), np.diag([0, 1.001])]
    ),
    "effect must satisfy .* -0.2": lambda: jshort.step(np.eye(2), np.diag([-0.2, 0.5])),
    "effect .* is not symmetric": lambda: jshort.step(np.eye(2), [[0.5, 0.2], [0, 0.5]]),
    "r0 must be symmetric and positive": lambda: jshort.trajectory([np.eye(2)], -np.eye(2)),
    "effect must be 2×2": lambda: jshort.step(np.eye(2), np.eye(3)),
    "effects must have 3 dimensions": lambda: jshort.trajectory(np.eye(2)),
    "r contains NaN in row 0, column 1": lambda: jshort.step([[1, np.nan], [0, 1]], np.eye(2)),
    "strengths must lie in": lambda: jshort.soft_projection(np.eye(2), [0.5, 2]),
    "directions has 2 columns, strengths 1": lambda: jshort.soft_projection(np.eye(2), [0.5]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()


def test_under_a_transform_a_bad_effect_is_nan_and_not_ok():
    steps = jax.jit(jshort.trajectory)(2 * jnp.eye(2)[None])
    assert not steps.ok and np.isnan(steps.operators).all()
