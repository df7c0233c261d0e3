"""Files that every later version must open. Never write them again: add a folder for a new format.

They were fitted in float64 to the synthetic table in `examples.py`, and `expected.json` has what
they predicted before they were saved. Other hardware may round differently.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jshort

pytestmark = pytest.mark.usefixtures("unoptimised")

FOLDER = Path(__file__).with_name("format1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
X = np.array(EXPECTED["x"])


def test_a_model_opens():
    model = jshort.load(FOLDER / "model.jshort")
    np.testing.assert_allclose(model.predict(X), EXPECTED["model"], rtol=1e-10)


def test_statistics_open():
    statistics = jshort.load(FOLDER / "statistics.jshort")
    predictions = statistics.prepare().keep(0).predict(X)
    np.testing.assert_allclose(predictions, EXPECTED["statistics"], rtol=1e-10)
    assert statistics.rows == 24


def test_a_classifier_opens():
    classifier = jshort.load(FOLDER / "classifier.jshort")
    frame = pd.DataFrame(X, columns=["a", "b", "é"])
    np.testing.assert_allclose(classifier.predict_proba(frame), EXPECTED["classifier"], rtol=1e-10)
    assert classifier.predict(frame).tolist() == EXPECTED["classes"]
