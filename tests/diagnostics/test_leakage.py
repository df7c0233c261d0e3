import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import subspaces
from tests import reference as ref

X, Y, Z, _ = ref.table()
CODES = np.digitize(Z[:, 0], [-0.5, 0.5])
NAMES, MEMBERS = np.array(["a", "b", "c"])[CODES], ref.one_hot(CODES)

READINGS = {
    "numbers": (Z, Z),
    "numbers in any units": (Z * [1e8, 1e-8] + [1e9, 0], Z),
    "a redundant column": (Z[:, [0, 0]], Z[:, 0]),
    "text": (NAMES, MEMBERS),
    "categorical": (pd.Series(CODES, dtype="category"), MEMBERS),
    "integers as groups": (subspaces.groups(CODES), MEMBERS),
    "integers as numbers": (subspaces.covariates(CODES), CODES),
    "booleans": (CODES > 0, CODES > 0),
    "two integers": (7 * (CODES > 0), CODES > 0),
    "table": (pd.DataFrame({"a": NAMES, "b": Z[:, 1]}), np.column_stack([MEMBERS, Z[:, 1]])),
}


@pytest.mark.parametrize(("z", "design"), READINGS.values(), ids=READINGS)
def test_leakage_is_the_adjusted_r2(z, design):
    assert ref.adjusted_r2(Y, design) > 0.1
    assert_allclose(jshort.leakage(Y, z), ref.adjusted_r2(Y, design))


def test_the_worst_output_is_reported():
    predictions = np.column_stack([X[:, 3], Y, np.ones(len(Y))])
    assert_allclose(jshort.leakage(predictions, Z), ref.adjusted_r2(Y, Z))


def test_given_makes_it_a_partial_r2():
    expected = ref.adjusted_r2(Y, Z[:, 0], MEMBERS)
    assert 0 < expected < ref.adjusted_r2(Y, Z[:, 0]) - 0.05
    assert_allclose(jshort.leakage(Y, Z[:, 0], given=NAMES), expected)
    assert_allclose(jshort.leakage(Y, subspaces.covariates(Z[:, 0], given=NAMES)), expected)
    assert_allclose(jshort.leakage(Y, NAMES, Z[:, 1]), ref.adjusted_r2(Y, MEMBERS, Z[:, 1]))


def test_nothing_leaks_when_given_explains_the_nuisance_or_the_predictions():
    assert jshort.leakage(Y, CODES * 1.0, given=NAMES) == 0
    assert jshort.leakage(CODES * 0.1, Z[:, 0], given=NAMES) == 0


@pytest.mark.parametrize("constant", [0.0, 0.1, -1e9])
def test_constant_predictions_leak_nothing_even_with_rounding_error(constant):
    exact = np.full(len(Y), constant)
    assert jshort.leakage(exact, NAMES) == 0
    assert jshort.leakage(exact * (1 + 2e-16 * CODES), NAMES) == 0


def test_leakage_stays_between_zero_and_one():
    assert jshort.leakage(ref.standardised(Y, Z)[:, 0], Z) == 0
    assert 1 - 1e-12 < jshort.leakage(Z @ [1, 2], Z) <= 1


BAD = {
    "z holds integers, which could be codes or quantities": (Y, CODES),
    "given holds integers": (Y, Z, CODES),
    "lengths differ: predictions has 59 rows": (Y[1:], Z),
    "but given has 59": (Y, Z, Z[1:]),
    "predictions contains NaN in row 0": (Y * np.nan, Z),
    "missing label in row 59": (Y, [*NAMES[1:], None]),
    "must be made of covariates and groups": (Y, subspaces.principal(1)),
    "already has a `given`": (Y, subspaces.covariates(Z, given=NAMES), NAMES),
    "3 rows are too few": (Y[:3], Z[:3]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        jshort.leakage(*BAD[message])
