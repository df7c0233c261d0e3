"""Nuisances and pairs as users really give them."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref
from tests.ridge.test_hard_inputs import (
    NEW,
    X,
    Y,
    Z,
    both_precisions,
    both_spaces,
    predict,
    with_nan,
)

pytestmark = pytest.mark.usefixtures("optimised")


@both_spaces
@both_precisions
def test_redundant_nuisance_columns_and_their_units_change_nothing(kernel, dtype, atol):
    levels = ref.one_hot(np.arange(60) % 3)
    lean = np.column_stack([Z[:, 0], levels[:, 1:]])
    padded = np.column_stack([1e9 * Z[:, 0], levels * 1e-9, Z[:, 0] + 50, np.full(60, 0.1)])
    expected = predict(kernel, subspaces.covariates(lean))
    assert_allclose(predict(kernel, subspaces.covariates(padded), dtype=dtype), expected, atol=atol)


@both_spaces
def test_pairs_that_do_not_move_remove_nothing(kernel):
    assert_allclose(predict(kernel, subspaces.pairs(NEW, NEW, 6)), predict(kernel, None), atol=1e-9)


def test_a_timestamp_is_a_nuisance_like_any_other_in_float32(float32):
    kernel, stamps = kernels.RBF(1.5), 1.7e9 + 30 * Z[:, 0]
    expected = ref.shorted_ridge(ref.rbf(1.5), X, Y, Z[:, 0], NEW)
    assert_allclose(predict(kernel, subspaces.covariates(stamps)), expected, atol=1e-4)
    assert_allclose(jshort.leakage(Y, stamps), ref.adjusted_r2(Y, Z[:, 0]), atol=1e-5)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_a_nuisance_in_units_that_float32_cannot_square_is_still_removed(unit, float32):
    expected = ref.shorted_ridge(ref.rbf(1.5), X, Y, Z, NEW)
    assert_allclose(predict(kernels.RBF(1.5), subspaces.covariates(unit * Z)), expected, atol=1e-4)


BAD = {
    "z contains NaN in row 5, column 1": lambda: subspaces.covariates(with_nan(Z, (5, 1))),
    "missing label in row 1": lambda: subspaces.groups(pd.Series(["a", None], dtype="string")),
    "missing label in row 2": lambda: subspaces.groups(["a", "b", np.nan]),
    "3 in row 1, which is not among .0, 1, 2": lambda: subspaces.groups([0, 3], levels=3),
    "only 15 pairs": lambda: subspaces.pairs(NEW, NEW, 16),
    "given holds integers": lambda: subspaces.covariates(Z, given=np.arange(60)),
    "labels has 60 groups in 60 rows": lambda: subspaces.groups(Y),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_an_error_that_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()


def test_jit_gives_groups_back_with_their_own_names():
    same = jax.jit(lambda subspace: subspace)
    for labels in ("a", "b"), ("c", "d"):
        assert same(subspaces.groups(labels)).levels.names == labels
