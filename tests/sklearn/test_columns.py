"""How the nuisance reaches an estimator."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from jshort import sklearn as estimators
from jshort import subspaces
from jshort.sklearn import ShortedKernelRidge
from tests import reference
from tests.sklearn.tables import NEW, TRAIN

X, Y, SITE = TRAIN
NORTH, CODES = SITE == "north", np.arange(len(X)) % 3


def dense(z):
    return reference.shorted_ridge(reference.rbf(2**0.5), X, Y, z, NEW.x)


@pytest.mark.parametrize("columns", ["site", ["site"], 4, [-1], np.array([4])], ids=repr)
def test_a_nuisance_column_is_no_feature_and_may_be_absent(columns):
    model = ShortedKernelRidge(nuisance_columns=columns).fit(TRAIN.frame, Y)
    for new in (NEW.frame, NEW.frame.drop(columns="site"), NEW.frame.assign(site=None)):
        assert_allclose(model.predict(new), dense(NORTH), atol=1e-8)


def test_an_array_may_hold_its_nuisance():
    model = ShortedKernelRidge(nuisance_columns=1).fit(np.insert(X, 1, CODES, axis=1), Y)
    for new in (NEW.x, np.insert(NEW.x, 1, np.nan, axis=1)):
        assert_allclose(model.predict(new), dense(CODES), atol=1e-8)
    with pytest.raises(ValueError, match="expects 4 features, or 5 columns"):
        model.predict(NEW.x[:, :3])


def test_features_in_another_order_are_refused():
    model = ShortedKernelRidge(nuisance_columns="site").fit(TRAIN.frame, Y)
    with pytest.raises(ValueError, match="but fit was given"):
        model.predict(NEW.frame[list("bacd")])


@pytest.mark.parametrize(
    ("nuisance", "z"),
    [
        (NORTH, NORTH),
        (NORTH.astype(int), NORTH),
        (list(SITE), NORTH),
        (CODES.astype(float), CODES),
        (subspaces.covariates(CODES), CODES),
        (CODES.astype(str), reference.one_hot(CODES)),
        (pd.Series(CODES, dtype="category"), reference.one_hot(CODES)),
        (subspaces.groups(CODES), reference.one_hot(CODES)),
        (pd.DataFrame({"site": SITE, "dose": 1.0 * CODES}), np.c_[NORTH, CODES]),
    ],
    ids=range(9),
)
def test_the_type_says_whether_it_is_groups_or_numbers(nuisance, z):
    model = ShortedKernelRidge().fit(X, Y, nuisance=nuisance)
    assert_allclose(model.predict(NEW.x), dense(z), atol=1e-8)


def test_integer_codes_get_an_error_with_both_spellings():
    spellings = r".*astype\(str\).*astype\(float\)"
    with pytest.raises(ValueError, match="nuisance holds integers" + spellings):
        ShortedKernelRidge().fit(X, Y, nuisance=CODES)
    with pytest.raises(ValueError, match="column 'site' holds integers" + spellings):
        ShortedKernelRidge(nuisance_columns="site").fit(TRAIN.frame.assign(site=CODES), Y)
    with pytest.raises(ValueError, match=spellings):
        estimators.audit(Y, CODES)


@pytest.mark.parametrize(
    ("estimator", "way_out"),
    [
        (estimators.ShortedKernelRidge, "keep=1"),
        (estimators.ShortedKernelRidgeClassifier, "keep=1"),
        (estimators.NuisanceEraser, "keep=1"),
        (estimators.ShortedKernelRidgeCV, "max_leakage=None"),
        (estimators.ShortedKernelRidgeClassifierCV, "max_leakage=None"),
    ],
)
def test_a_forgotten_nuisance_is_an_error(estimator, way_out):
    with pytest.raises(ValueError, match=f"no nuisance to remove.*{way_out}"):
        estimator().fit(X, Y > 0)


@pytest.mark.parametrize("columns", ["cite", 5, 4.0, True, [np.True_], []], ids=repr)
def test_a_column_that_is_not_there_is_named(columns):
    with pytest.raises(ValueError, match=r"nuisance_columns (has|is empty)"):
        ShortedKernelRidge(nuisance_columns=columns).fit(TRAIN.frame, Y)


def test_the_nuisance_comes_one_way_only():
    with pytest.raises(ValueError, match="not both"):
        ShortedKernelRidge(nuisance_columns="site").fit(TRAIN.frame, Y, nuisance=SITE)


@pytest.mark.parametrize("name", ["X", "y", "nuisance", "given", "sample_weight"])
def test_a_missing_value_or_row_is_located(name):
    arguments = {"X": X, "y": Y, "nuisance": X[:, 0], "given": X[:, 1], "sample_weight": Y**2}
    holed = arguments[name].copy()
    holed[7] = np.nan
    with pytest.raises(ValueError, match=f"{name} contains NaN in row 7"):
        ShortedKernelRidge().fit(**arguments | {name: holed})
    with pytest.raises(ValueError, match=f"lengths differ.*{name} has 239"):
        ShortedKernelRidge().fit(**arguments | {name: arguments[name][1:]})


@pytest.mark.parametrize("estimator", [ShortedKernelRidge, estimators.NuisanceEraser])
def test_a_feature_of_text_is_named(estimator):
    table = TRAIN.frame.assign(shop="mill")
    with pytest.raises(ValueError, match=r"these columns of X are not: \['shop'\]"):
        estimator(nuisance_columns="site").fit(table, Y)
    with pytest.raises(ValueError, match=r"are not: \['site', 'shop'\].*nuisance_columns"):
        estimator().fit(table, Y, nuisance=SITE)


@pytest.mark.parametrize("labels", [SITE, pd.Series(SITE), pd.Categorical(SITE)], ids=type)
def test_a_regressor_refers_labels_to_the_classifier(labels):
    with pytest.raises(ValueError, match=r"y must be numbers.*ShortedKernelRidgeClassifier"):
        ShortedKernelRidge().fit(X, labels, nuisance=SITE)


def test_an_identifier_is_refused_as_a_nuisance():
    with pytest.raises(ValueError, match="the nuisance has 240 groups in 240 rows"):
        ShortedKernelRidge().fit(X, Y, nuisance=np.arange(len(X)).astype(str))


def test_a_nuisance_with_the_index_in_another_order_is_refused():
    table, shuffled = pd.DataFrame(X), pd.Series(SITE)[::-1]
    model = ShortedKernelRidge().fit(table, Y, nuisance=shuffled.loc[table.index])
    assert_allclose(model.predict(NEW.x), dense(NORTH), atol=1e-8)
    for call in (
        lambda: model.fit(table, Y, nuisance=shuffled),
        lambda: model.audit(table, Y, shuffled),
        lambda: estimators.audit(table, shuffled),
        lambda: estimators.NuisanceEraser().fit(table, nuisance=shuffled),
    ):
        with pytest.raises(ValueError, match=r"nuisance has the index of \w+ in another order"):
            call()


def test_a_number_that_is_one_columns_label_and_anothers_position_is_refused():
    with pytest.raises(ValueError, match="3, which is ambiguous"):
        ShortedKernelRidge(nuisance_columns=3).fit(pd.DataFrame(X, columns=[0, 2, 3, 4]), Y)


def test_a_subspace_that_a_search_did_not_split_says_what_to_pass():
    with pytest.raises(ValueError, match="pass an array or a data frame"):
        ShortedKernelRidge().fit(X[:100], Y[:100], nuisance=subspaces.groups(SITE))


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: [decimal.Decimal(int(day)) / 100 for day in days],
        lambda days: pd.Series(pd.to_datetime(days, unit="D", utc=True)),
        lambda days: pd.Series(pd.to_datetime(days, unit="D")),
        lambda days: pd.Series(pd.to_timedelta(days, unit="D")),
    ],
    ids=["decimal", "aware", "naive", "duration"],
)
def test_decimals_times_and_durations_are_numbers(convert):
    days = np.round(20_000 + 100 * X[:, 0])
    model = ShortedKernelRidge().fit(X, Y, nuisance=convert(days))
    assert_allclose(model.predict(NEW.x), dense(days), atol=1e-8)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table], ids=["polars", "arrow"])
def test_frames_of_other_libraries_are_read_as_those_of_pandas(convert):
    frame, new = TRAIN.frame, NEW.frame
    model = ShortedKernelRidge(nuisance_columns="site")
    expected = model.fit(frame, TRAIN.y).predict(new)
    assert_allclose(model.fit(convert(frame), TRAIN.y).predict(convert(new)), expected)
    assert list(model.audit(convert(new)).groups.nuisance) == ["site", "site"]
    with pytest.raises(ValueError, match="X has the features"):
        model.predict(convert(new[list("badc")]))
    codes = pd.DataFrame({"site": np.arange(240) % 3, "age": TRAIN.x[:, 0]})
    with pytest.raises(ValueError, match="column 'site' holds integers"):
        ShortedKernelRidge().fit(TRAIN.x, TRAIN.y, nuisance=convert(codes))
