"""The paper's statements about the operators Rₙ: sections 2, 3 and 5."""

import numpy as np
import scipy.linalg
from hypothesis import given
from numpy.testing import assert_allclose

import jshort
from tests import reference as ref
from tests.paper.spectra import (
    SIZE,
    STEPS,
    assert_below,
    assert_close_through_root,
    dense_residuals,
    effect_stacks,
    factors,
    largest,
    positives,
    rngs,
    starts,
)

EYE = np.eye(SIZE)
LONG = 80


def plane(rng):
    """An orthonormal basis of a random U, and the projection onto its complement."""
    u = np.linalg.qr(rng.normal(size=(SIZE, 2)))[0]
    return u, EYE - u @ u.T


@given(effect_stacks(), starts)
def test_lemma_2_1_operators_are_positive_and_decrease(effects, r0):
    r = np.array(jshort.trajectory(effects, r0).operators)
    assert_allclose(r[0], EYE if r0 is None else r0)
    assert_below(0, r, largest(r[0]))
    assert_below(r[1:], r[:-1], largest(r[0]))


@given(effect_stacks(), starts)
def test_lemma_2_2_residuals_telescope(effects, r0):
    steps = jshort.trajectory(effects, r0)
    r = np.array(steps.operators)
    expected = dense_residuals(r, effects)
    assert_close_through_root(steps.residuals, expected, largest(r[0]))
    assert_close_through_root(r[0] - r[1:], expected.cumsum(axis=0), largest(r[0]))


@given(rngs)
def test_theorem_2_3_operators_converge_and_so_does_the_series(rng):
    effects = np.array([0.7**n * ref.random_effect(rng, SIZE) for n in range(LONG)])
    r = np.array(jshort.trajectory(effects).operators)
    for n in (10, 30, 50):
        assert largest(r[n] - r[-1]) <= 0.7**n / 0.3
    assert np.linalg.eigvalsh(r[-1]).min() > 0
    assert_allclose(EYE - r[-1], dense_residuals(r, effects).sum(axis=0), atol=1e-10)


@given(effect_stacks(), rngs)
def test_lemma_3_1_effects_inside_u_leave_its_complement_alone(effects, rng):
    u, outside = plane(rng)
    r = np.array(jshort.trajectory(u @ u.T @ effects @ u @ u.T).operators)
    assert_allclose(r @ outside, [outside] * (STEPS + 1), atol=1e-11)


@given(rngs)
def test_lemma_3_2_effects_that_exhaust_u_end_at_the_projection(rng):
    u, outside = plane(rng)
    inner = [ref.with_spectrum(rng, rng.uniform(0.3, 0.9, 2)) for _ in range(LONG)]
    steps = jshort.trajectory(u @ inner @ u.T)
    assert np.array(steps.remaining(u))[-1] < 1e-11
    assert_allclose(np.array(steps.operators)[-1], outside, atol=1e-11)


def test_condition_3_1_fails_when_the_strengths_fade_too_fast():
    """The product of 1 − 1/m² from 2 to m is (m + 1) / 2m."""
    u, _ = plane(np.random.default_rng(0))
    m = np.arange(1, LONG + 2)
    steps = jshort.trajectory(u @ u.T / m[1:, None, None] ** 2)
    assert_allclose(steps.remaining(u), (m + 1) / (2 * m))


@given(factors(), rngs)
def test_the_short_is_the_largest_operator_below_r_that_vanishes_on_u(factor, rng):
    r, (u, _) = factor @ factor.T, plane(rng)
    short, scale = np.array(jshort.short(r, u)), largest(r)
    assert_below(0, short, scale)
    assert_below(short, r, scale)
    assert_allclose(short @ u, 0, atol=1e-11 * scale)

    allowed = factor @ scipy.linalg.null_space(u.T @ factor)
    for weight in (np.eye(allowed.shape[1]), ref.random_effect(rng, allowed.shape[1])):
        rival = allowed @ weight @ allowed.T
        assert_below(rival, r, scale)
        assert_allclose(rival @ u, 0, atol=1e-11 * scale)
        assert_below(rival, short, scale)


@given(positives, rngs)
def test_gradual_shorting_reaches_the_short_from_any_start(r0, rng):
    (u, _), strengths = plane(rng), rng.uniform(size=STEPS)
    steps, short = jshort.short_gradually(u, strengths, r0), np.array(jshort.short(r0, u))
    left = np.cumprod([1, *(1 - strengths)])[:, None, None]
    assert_allclose(steps.operators, short + left * (r0 - short), atol=1e-10 * largest(r0), rtol=0)
    replayed = jshort.trajectory(steps.effects, r0)
    assert_close_through_root(replayed.operators, steps.operators, largest(r0))


@given(rngs)
def test_section_5_1_nuisance_space_shorting_takes_one_step(rng):
    u, outside = plane(rng)
    effect = jshort.soft_projection(u @ rng.normal(size=(2, 2)), np.ones(2))
    r = np.array(jshort.trajectory([effect] * STEPS).operators)
    assert_allclose(r[1:], [outside] * STEPS, atol=1e-11)


@given(effect_stacks(), positives, starts)
def test_lemma_5_1_the_energy_falls_by_the_overlap_with_the_task(effects, task, r0):
    steps = jshort.trajectory(effects, r0)
    r, energy = np.array(steps.operators), np.array(steps.energy(task))
    scale = largest(task) * largest(r[0])
    roots = np.array([ref.power(operator, 0.5, cut=1e-14) for operator in r])
    seen = roots @ task @ roots
    assert_allclose(energy, np.einsum("nii->n", seen), atol=1e-11 * scale, rtol=0)
    assert_close_through_root(-np.diff(energy), np.sum(seen[:-1] * effects, axis=(1, 2)), scale)
    assert np.diff(energy).max() <= 1e-11 * scale


@given(positives, starts, rngs)
def test_theorem_5_2_no_rank_one_effect_beats_the_greedy_one(task, r0, rng):
    steps = jshort.greedy(task, STEPS, r0)
    r, effects = np.array(steps.operators), np.array(steps.effects)
    scale = largest(task) * largest(r[0])
    assert_allclose(effects @ effects, effects, atol=1e-10)
    assert np.einsum("nii->n", effects).max() <= 1 + 1e-10
    assert_close_through_root(steps.residuals, dense_residuals(r, effects), largest(r[0]))

    for before, drop in zip(r, -np.diff(steps.energy(task)), strict=False):
        half = ref.power(before, 0.5, cut=1e-14)
        assert_allclose(drop, largest(half @ task @ half), atol=1e-10 * scale, rtol=0)
        w = rng.normal(size=SIZE)
        rival = np.sum(task * (before - ref.step(before, np.outer(w, w) / (w @ w))))
        assert rival <= drop + 1e-10 * scale


def test_section_5_2_a_linear_functional_is_spent_in_one_greedy_step():
    rng = np.random.default_rng(0)
    b, r0 = rng.normal(size=SIZE), ref.random_effect(rng, SIZE)
    assert_allclose(jshort.greedy(b, STEPS, r0).energy(b), [b @ r0 @ b, 0, 0, 0, 0], atol=1e-12)
