"""An audit must not be falsely clean."""

import numpy as np
import pytest

from jshort.sklearn import audit

N = 3000
NOISE, OTHER, AGE = np.random.default_rng(0).normal(size=(3, N))
NORTH = np.arange(N) % 2 == 0


@pytest.mark.parametrize(
    ("shift", "verdict"), [(0, "within budget"), (0.2, "inconclusive"), (0.5, "over budget")]
)
def test_it_ends_in_a_verdict(shift, verdict):
    found = audit(NOISE + shift * NORTH, NORTH)
    assert found.verdict == verdict and str(found).splitlines()[-1].lower().startswith(verdict)


def test_the_verdict_follows_the_budget():
    assert audit(NOISE + 0.5 * NORTH, NORTH, max_leakage=0.2).verdict == "within budget"


def test_a_typo_in_the_nuisance_or_the_values_hides_nothing():
    values, first = NOISE + AGE, np.arange(N) == 0
    clean = audit(values, AGE).leakage
    for found in (
        audit(values, np.where(first, 9999, AGE)),
        audit(np.where(first, 1e6, values), AGE),
    ):
        assert found.verdict == "over budget" and found.leakage == pytest.approx(clean, abs=0.01)


def test_a_square_is_over_budget():
    found = audit(NOISE + 0.5 * AGE**2, AGE)
    assert found.leakage < 0.01 and found.verdict == "over budget" and "curve" in found.reason


def test_a_small_group_that_lies_apart_is_over_budget():
    few = np.arange(N) < 35
    found = audit(NOISE + 0.9 * few, few)
    assert found.interval[0] < 0.01 and found.verdict == "over budget" and "sd" in found.reason


def test_a_leak_that_is_spread_over_many_outputs_is_over_budget():
    values = np.random.default_rng(1).normal(size=(N, 40)) + 0.1 * NORTH[:, None]
    found = audit(values, NORTH)
    assert found.interval[0] < 0.01 and found.verdict == "over budget"


def test_a_difference_in_spread_is_found_among_many_groups():
    site = np.arange(N) % 23
    found = audit(NOISE * np.where(site % 2, 5, 1), site.astype(str))
    assert found.probe > 0.25 and "not independence" in found.notes()[0]
    assert audit(NOISE, site.astype(str)).probe < 0.02


def test_a_few_subjects_with_many_rows_are_inconclusive():
    subject = np.arange(1400) // 100
    values = NOISE[:1400] + OTHER[subject] + 0.8 * NORTH[subject]
    found = audit(values, NORTH[subject], groups=subject)
    assert (found.subjects, found.verdict) == (14, "inconclusive") and "14 subjects" in found.reason


def test_nothing_is_left_is_said_only_when_it_is_so():
    y = np.abs(NOISE) > 0.7
    assert "Nothing is left" not in str(audit(NOISE, NORTH, y=y))
    assert "Nothing is left that predicts the target" in str(audit(OTHER, NORTH, y=y))


def test_the_cost_is_measured_against_the_values_from_before():
    y = NOISE + 2 * NORTH
    found = audit(NOISE, NORTH, y=y, before=y)
    assert found.cost == pytest.approx((1, 0.5), abs=0.03)
    assert found.confounding == pytest.approx(0.5, abs=0.03)
