import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix

from jshort.sklearn import NuisanceEraser, ShortedKernelRidge, ShortedKernelRidgeClassifier, audit
from jshort.sklearn.interval import interval
from tests import reference
from tests.sklearn.tables import NEW, TRAIN

X, Y, SITE = TRAIN
NORTH = SITE == "north"


def test_the_figures_are_the_textbook_ones():
    found = audit(Y, pd.Series(SITE, name="site"))
    gap = (Y[NORTH].mean() - Y[~NORTH].mean()) / Y.std()
    assert found.leakage == pytest.approx(reference.adjusted_r2(Y, NORTH))
    assert found.interval[0] < found.leakage < found.interval[1]
    assert found.worst_gap == pytest.approx(gap)
    assert found.linear_probe == pytest.approx(found.leakage, abs=0.03)
    assert found.groups.to_dict("list") == {
        "nuisance": ["site", "site"],
        "group": ["north", "south"],
        "count": [120, 120],
        "mean": pytest.approx([Y[NORTH].mean(), Y[~NORTH].mean()]),
        "gap": pytest.approx([gap, -gap]),
    }
    assert f"{gap:.2f} sd" in str(found)
    assert "north" in str(found)


def test_groups_are_listed_under_their_columns_name_or_position():
    frame = pd.DataFrame({"dose": X[:, 3], "site": SITE})
    assert list(audit(Y, frame).groups.nuisance) == ["site", "site"]
    assert list(audit(Y, frame.to_numpy()).groups.nuisance) == [1, 1]


def test_what_is_given_does_not_count_as_leakage():
    age = X[:, 0]
    found = audit(Y, SITE, age)
    design = np.column_stack([NORTH, np.ones(len(Y)), age])
    gap = np.linalg.lstsq(design, Y)[0][0] / (Y - np.polyval(np.polyfit(age, Y, 1), age)).std()
    assert found.leakage == pytest.approx(reference.adjusted_r2(Y, NORTH, age), abs=1e-9)
    assert_allclose(found.groups.gap, [gap, -gap])
    assert found.preserved["given"] == pytest.approx(np.corrcoef(age, Y)[0, 1] ** 2, abs=0.03)
    assert_allclose(audit(3 * age + 1, SITE, age).groups.gap, 0)


@pytest.mark.parametrize("share", [0, 0.02, 0.3, 0.9])
def test_the_interval_covers_the_truth_95_times_in_100(share):
    rng, n, rank = np.random.default_rng(0), 200, 3
    z = np.linalg.qr(reference.standardised(rng.normal(size=(n, rank))))[0]
    values = (share * n) ** 0.5 * z[:, :1] + (1 - share) ** 0.5 * rng.normal(size=(n, 1000))
    r2 = np.sum((z.T @ values) ** 2, axis=0) / (n * values.var(axis=0))
    low, high = np.array([interval(each, rank, n - 1, 1) for each in r2]).T
    assert 0.93 < np.mean((low <= share) & (share <= high)) < 0.99


def test_repeated_rows_of_a_subject_are_no_more_evidence():
    subject = np.arange(len(Y)) // 4
    found = audit(Y[subject], SITE[subject], groups=subject)
    assert found.interval == pytest.approx(audit(Y[:60], SITE[:60]).interval)
    assert audit(Y[subject], SITE[subject], y=X[subject, 1]).interval == found.interval


def test_a_classifiers_rates_are_those_of_its_confusion_matrix():
    model = ShortedKernelRidgeClassifier(nuisance_columns="site").fit(TRAIN.frame, Y > 1)
    table, chosen = model.audit(NEW.frame, NEW.y > 1).groups, model.predict(NEW.frame)
    assert list(table.nuisance) == ["site", "site"]
    for site, row in table.set_index("group").iterrows():
        inside = NEW.site == site
        (tn, fp), (fn, tp) = confusion_matrix(NEW.y[inside] > 1, chosen[inside])
        assert row["selection rate"] == pytest.approx((tp + fp) / inside.sum())
        assert row["error rate"] == pytest.approx((fn + fp) / inside.sum())
        assert row["false positive rate"] == pytest.approx(fp / (fp + tn))
        assert row["false negative rate"] == pytest.approx(fn / (fn + tp))
    with pytest.raises(ValueError, match="rows that have the nuisance columns"):
        model.audit(NEW.frame.drop(columns="site"))


def test_three_classes_have_a_selection_rate_each():
    chosen = np.array(["low", "mid", "high"])[np.digitize(Y, [0, 1.5])]
    table = audit(Y, SITE, decisions=chosen).groups.filter(like="selection rate of")
    assert_allclose(table, pd.crosstab(SITE, chosen, normalize="index"))


def test_only_the_forest_finds_a_difference_in_spread():
    found = audit(X[:, 3] * np.where(NORTH, 6, 1), SITE)
    assert max(found.leakage, found.linear_probe) < 0.02
    assert found.probe > 0.25
    assert "not independence" in found.notes()[0]
    innocent = audit(X[:, 3], SITE)
    assert innocent.probe < 0.02
    assert innocent.notes() == []


@pytest.mark.parametrize(
    ("estimator", "y"), [(ShortedKernelRidge, 1.0 * NORTH), (ShortedKernelRidgeClassifier, SITE)]
)
def test_a_nuisance_that_equals_the_target_leaves_nothing(estimator, y):
    found = estimator().fit(X, y, nuisance=SITE).audit(X[::-1] + 0.01, y[::-1], SITE[::-1])
    assert (found.leakage, found.worst_gap, found.preserved) == (0, 0, {"target": 0})
    assert found.notes()[0] == "Nothing is left: the outputs are constant."


def test_erased_embeddings_lose_the_site_and_keep_the_rest():
    erased = NuisanceEraser().fit(X, nuisance=SITE).transform(NEW.x)
    before, after = (audit(x, NEW.site, y=NEW.x[:, 2]) for x in (NEW.x, erased))
    assert before.leakage == pytest.approx(reference.adjusted_r2(NEW.x, NEW.site == "north"))
    assert after.leakage == pytest.approx(reference.adjusted_r2(erased, NEW.site == "north"))
    assert after.linear_probe < 0.05 < 0.25 < before.linear_probe
    assert after.preserved["target"] > 0.95


def test_half_precision_far_from_zero_is_not_mistaken_for_rounding():
    values = (Y + 200).astype(np.float16)
    assert audit(values, SITE).leakage == pytest.approx(reference.adjusted_r2(Y, NORTH), abs=0.01)


def test_groups_too_small_to_measure_have_no_worst_gap():
    found = audit(Y, np.arange(len(Y)) < 10)
    assert found.worst_gap is None
    assert "no group has 30 rows" in found.summary()["Worst group gap"]
