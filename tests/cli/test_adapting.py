"""`fit --pairs` and `--shifted`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jshort.sklearn import AdaptedKernelRidge
from tests.cli.conftest import error_of, jshort_command
from tests.sklearn.test_adapted import FEW, FEW_Y, NEW, PAIR, X, Y, frame

FIT = ["fit", "table.csv", "--target", "assay", "--out", "model"]
PAIRS = ["--pairs", "before.csv", "after.csv"]
NAMES = [f"sample {i}" for i in range(8)]


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = {
        "table": frame(X).assign(assay=Y),
        "before": frame(PAIR[0]).assign(name=NAMES),
        "after": frame(PAIR[1]).assign(name=NAMES).iloc[::-1, ::-1],
        "few": frame(FEW).assign(assay=FEW_Y),
        "new": frame(NEW),
    }
    for name, rows in frames.items():
        rows.to_csv(f"{name}.csv", index=False)
    return frames


def test_the_model_is_the_estimators_with_rows_and_columns_matched_by_name():
    result = jshort_command(*FIT, *PAIRS, "--report", "page.html")
    assert result.exit_code == 0, result.stderr
    for text in result.stderr, Path("page.html").read_text("utf-8"):
        assert "Matched the rows" in text and "Removal helped" in text and "all shorted" in text
    printed = pd.read_csv(io.StringIO(jshort_command("predict", "model", "new.csv").stdout))
    x, before, after, new = ((a - X.mean(0)) / X.std(0) for a in (X, *PAIR, NEW))
    expected = AdaptedKernelRidge().fit(x, Y, pairs=[(before, after)]).predict(new)
    assert_allclose(printed.prediction, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("after", lambda t: t[1:], "before.csv has 8 rows, but after.csv has 7"),
        ("after", lambda t: t.drop(columns="c"), "after.csv: the table has no column 'c'"),
        ("after", lambda t: t.replace("sample 3", "other"), "'sample 3' in column 'name'"),
        ("before", lambda t: t.assign(b=np.r_[np.nan, t.b[1:]]), "before.csv: column 'b' has a"),
        ("few", lambda t: t.drop(columns="assay"), "few.csv: the table has no column 'assay'"),
    ],
)
def test_a_fault_in_another_table_names_that_table(tables, name, change, message):
    change(tables[name]).to_csv(f"{name}.csv", index=False)
    assert message in error_of(*FIT, *PAIRS, "--shifted", "few.csv")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*PAIRS, "--max-leakage", "0.1"], "--max-leakage is for a leakage budget"),
        ([*PAIRS, "--remove-number", "a"], "needs --shifted rows"),
        (["--remove-number", "a", "--kernel", "rbf"], "--kernel goes with --pairs"),
        (["--pairs", "model", "after.csv"], "must be different files"),
        (["--pairs", "lost.csv", "after.csv", *PAIRS], "lost.csv"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    assert message in error_of(*FIT, *flags)
