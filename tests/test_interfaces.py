"""One fit of each interface. `make minimum` runs these on the least versions that we declare."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import jshort
from jshort import kernels, subspaces
from jshort.cli import app
from jshort.sklearn import AdaptedKernelRidge, NuisanceEraser, ShortedKernelRidgeClassifierCV
from tests import reference as ref
from tests.sklearn.tables import NEW, TRAIN

X, Y, SITE = TRAIN
NORTH = SITE == "north"


def test_a_fit_from_arrays_or_from_batches_is_the_dense_one():
    expected, site = ref.shorted_ridge(ref.linear, X, Y, NORTH, NEW.x), subspaces.groups(SITE)
    assert_allclose(jshort.fit(kernels.Linear(), X, Y, site).predict(NEW.x), expected, atol=1e-9)
    statistics = jshort.summarize(kernels.Linear(), [(X, Y, site)])
    assert_allclose(statistics.prepare().keep(0).predict(NEW.x), expected, atol=1e-9)


def test_a_tuned_classifier_reads_arrow_and_is_audited_and_saved(tmp_path, float32):
    model = ShortedKernelRidgeClassifierCV(0.03, gammas=1 / 8, nuisance_columns="site")
    model.fit(pa.table(TRAIN.frame), Y > 1)
    jshort.save(tmp_path / "model", model)
    assert jshort.load(tmp_path / "model").score(NEW.frame, NEW.y > 1) > 0.7
    assert model.audit(NEW.frame, NEW.y > 1).verdict != "over budget"


def test_an_adapted_estimator_learns_to_ignore_what_the_pairs_move(float32):
    x, shift = np.column_stack([X, Y]), np.array([0, 0, 0, 0, 5.0])
    model = AdaptedKernelRidge().fit(x, Y, pairs=[(x[:20], x[:20] + shift)])
    assert model.score(np.column_stack([NEW.x, NEW.y]) + shift, NEW.y) > 0.8


def test_the_eraser_levels_the_groups(float32):
    erased = NuisanceEraser().fit_transform(X, nuisance=SITE)
    assert_allclose(erased[NORTH].mean(axis=0), erased[~NORTH].mean(axis=0), atol=1e-9)


def test_the_command_line_fits_reports_and_predicts(tmp_path, monkeypatch, float32):
    monkeypatch.chdir(tmp_path)
    TRAIN.frame.assign(y=Y).to_parquet("train.parquet")
    NEW.frame.to_csv("new.csv", index=False)
    fit = "fit train.parquet --target y --remove-group site --out model --report page.html"
    for command in "--help", "fit --help", fit, "predict model new.csv":
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    predictions = pd.to_numeric(pd.Series(result.stdout.split()[1:]))
    assert np.corrcoef(predictions, NEW.y)[0, 1] > 0.6
    assert "<img" in (tmp_path / "page.html").read_text(encoding="utf-8")
