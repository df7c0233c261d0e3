"""`fit` and `predict`. Every fit has the shapes of the manual's example, and so compiles once."""

import contextlib
import io
import re
import shlex
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jshort
from jshort.sklearn import ShortedKernelRidgeClassifierCV
from jshort.sklearn.estimator import Classifier
from tests.cli.conftest import error_of, jshort_command

MANUAL = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
FLAGS = ["--target", "repaid", "--remove-group", "site"]


def table(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The folder in which the manual's examples ran, and each command's result."""
    folder, results = tmp_path_factory.mktemp("manual"), {}
    with contextlib.chdir(folder), jax.enable_x64(False):
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", MANUAL, re.S | re.M):
            if language == "python":
                exec(block, {})
                continue
            for line in block.splitlines():
                _, command, *arguments = shlex.split(line.partition(">")[0])
                results[command] = jshort_command(command, *arguments)
                assert results[command].exit_code == 0, results[command].output
    return folder, results


@pytest.fixture
def loans(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").write_bytes((example[0] / "loans.jshort").read_bytes())
    return table((example[0] / "loans.csv").read_text("utf-8"))


def saved(frame):
    frame.to_csv("table.csv", index=False)
    return "table.csv"


def test_predictions_are_those_of_the_estimator(example, loans):
    numbers = loans[["income", "debt"]]
    x = np.c_[(numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(loans.job)]
    estimator = ShortedKernelRidgeClassifierCV().fit(x, loans.repaid, nuisance=loans[["site"]])
    printed = table(example[1]["predict"].stdout)
    assert list(printed) == ["prediction", "probability_no", "probability_yes"]
    assert list(printed.prediction) == list(estimator.predict(x))
    np.testing.assert_allclose(printed.iloc[:, 1:], estimator.predict_proba(x), atol=1e-7)
    pd.testing.assert_frame_equal(jshort.load("model").predict(loans), printed, check_dtype=False)


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (lambda t: t.assign(debt=1e170 * t.debt, income=t.income + 1e6), []),
        (lambda t: t.assign(site=t.site.map({"north": 7, "south": 3})), []),
        (lambda t: t.assign(copy=t.site, same=1), ["--remove-group=copy", "--remove-number=same"]),
    ],
)
def test_units_codes_and_redundant_nuisances_change_nothing(change, flags, example, loans):
    path = saved(change(loans))
    assert jshort_command("fit", path, *FLAGS, *flags, "--out=new").exit_code == 0
    printed = jshort_command("predict", "new", path).stdout
    pd.testing.assert_frame_equal(table(printed), table(example[1]["predict"].stdout), atol=1e-6)


def test_a_row_of_empty_cells_does_not_shift_the_predictions(loans):
    Path("gap.csv").write_text("income,debt,job\n1,1,nurse\n,,\n\n2,2,nurse\n,,\n", "utf-8")
    assert "(line 3). Pass --missing" in error_of("predict", "model", "gap.csv")
    printed = table(jshort_command("predict", "model", "gap.csv", "--missing=drop").stdout)
    assert list(printed.prediction.isna()) == [False, True, False]


def test_fit_tells_the_columns_the_solver_and_a_leak_that_falls(example):
    result = example[1]["fit"]
    assert result.stdout == "" and "Solver: exact" in result.stderr
    assert re.search(r"id +left out", result.stderr) and "'None' is a category" in result.stderr
    before, after = re.search(r"interval\) +(\S+) \(.*?\) +(\S+)", result.stderr).groups()
    assert float(before) > 0.1 and float(after) < 0.05
    assert sum(map(int, re.findall(r"(?:north|south) +(\d+) ", result.stderr))) == 60
    page = (example[0] / "loans.html").read_text("utf-8")
    assert before in page and "data:image/png" in page


def test_the_audit_is_of_whole_subjects_that_had_no_weight(loans, monkeypatch):
    calls, fit, audit = [], ShortedKernelRidgeClassifierCV.fit, Classifier.audit

    def spy_on_fit(self, X, y, sample_weight=None, **more):
        if sample_weight is not None:
            np.testing.assert_allclose(X[sample_weight > 0, :2].mean(axis=0), 0, atol=1e-12)
            calls.append(set(more["groups"][sample_weight > 0]))
        return fit(self, X, y, sample_weight, **more)

    def spy_on_audit(self, **arguments):
        audited, trained = set(arguments["groups"]), calls.pop()
        assert (len(audited), len(trained), audited & trained) == (15, 45, set())
        keeps.append(self.keep_)
        return audit(self, **arguments)

    keeps = []
    monkeypatch.setattr(ShortedKernelRidgeClassifierCV, "fit", spy_on_fit)
    monkeypatch.setattr(Classifier, "audit", spy_on_audit)
    path = saved(loans.assign(person=loans.id // 4))
    assert jshort_command("fit", path, *FLAGS, "--subject=person", "--out=new").exit_code == 0
    assert keeps[0] == 1 > keeps[1]


def test_a_small_table_with_markup_fits_and_its_text_stays_text(loans):
    name, groups = "[/b]<i>$^$", {"north": "<script>", "south": "[red]\x1b[2J"}
    rows = loans[:24].replace({"site": groups, "repaid": {"yes": "=1+1", "no": "@no"}})
    path = saved(rows.rename(columns={"site": name}))
    flags = ["--target=repaid", "--remove-group", name, "--out=new", "--report=page.html"]
    told = jshort_command("fit", path, *flags).stderr
    assert name in told and "[red]\\x1b[2J" in told and "6 rows are too few to tell" in told
    page = Path("page.html").read_text("utf-8")
    assert "<script>" not in page and "<i>" not in page and "&lt;script&gt;" in page
    assert set(table(jshort_command("predict", "new", path).stdout).prediction) == {"'=1+1", "'@no"}


def test_predict_finds_columns_by_name_and_reports_new_categories(example, loans):
    rows = loans[["job", "debt", "income"]].copy()
    rows.loc[3, "job"] = "pilot"
    result = jshort_command("predict", "model", saved(rows))
    assert "'job'" in result.stderr and "(line 5): 'pilot'" in result.stderr
    printed, expected = table(result.stdout), table(example[1]["predict"].stdout)
    pd.testing.assert_frame_equal(printed.drop(3), expected.drop(3))
    assert printed.notna().all(axis=None)
    assert "no column 'debt'" in error_of("predict", "model", saved(rows.drop(columns="debt")))


def test_predict_keeps_a_row_for_each_row_with_a_missing_value(loans):
    def predicted(debt, *flags):
        rows = loans[:3].assign(debt=[10, debt, 30])
        return table(jshort_command("predict", "model", saved(rows), *flags).stdout)

    assert list(predicted(None, "--missing=drop").prediction.isna()) == [False, True, False]
    assert "(line 3). Pass --missing" in error_of("predict", "model", "table.csv")
    pd.testing.assert_frame_equal(
        predicted(None, "--missing=impute"), predicted(loans.debt.median())
    )


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda t: t.assign(debt=t.debt.mask(t.id == 5)), [], "(line 7). Pass --missing"),
        (lambda t: t.rename(columns={"site": "Site"}), [], "Did you mean 'Site'?"),
        (lambda t: t.assign(repaid="yes"), [], "'repaid' has the same value"),
        (lambda t: t[:8], [], "needs 12 usable rows"),
        (lambda t: t[["id", "site", "repaid"]], [], "no column is left"),
        (lambda t: t, ["--ignore=site"], "both --remove-group and --ignore"),
        (lambda t: t, ["--remove-group=debt"], "use --remove-number"),
        (lambda t: t, ["--remove-number=job"], "Use --remove-group"),
        (lambda t: t, ["--report=absent/page.html"], "there is no folder absent"),
        (lambda t: t, ["--report=table.csv"], "must be different files"),
    ],
)
def test_a_failed_fit_says_why_and_changes_no_file(change, flags, message, loans):
    path = saved(change(loans))
    Path("page").write_text("earlier", "utf-8")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert message in error_of("fit", path, *FLAGS, "--out=model", "--report=page", *flags)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_predict_refuses_what_is_not_a_table_model(loans):
    jshort.save("kernel", jshort.kernels.Linear())
    assert "no column names" in error_of("predict", "kernel", saved(loans))
    assert "not a jshort model" in error_of("predict", "table.csv", "model")
    assert "absent.csv: No such file" in error_of("predict", "model", "absent.csv")


def test_an_output_that_cannot_be_written_is_found_before_the_table_is_read(loans):
    Path("model").chmod(0o444)
    assert "model: it is read-only" in error_of("fit", "absent.csv", *FLAGS, "--out=model")


def test_a_typo_is_named_and_costs_nothing(example, loans):
    rows = loans.copy()
    rows.loc[7, "income"] = 1e9
    flags = ["--target=repaid", "--remove-group=site", "--out=new"]
    told = jshort_command("fit", saved(rows), *flags).stderr
    assert "Left out for a far value, such as a typo: 1 row (line 9)" in told
    found = table(jshort_command("predict", "new", saved(loans)).stdout).probability_yes
    assert found.corr(table(example[1]["predict"].stdout).probability_yes) > 0.9
