"""Files that every later version must open. Never write them again: add a folder for a new format.

They were fitted in float64 to the synthetic table in `examples.py`, and `expected.json` has what
they predicted before they were saved. Other hardware may round differently.
"""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import safetensors
from jax.tree_util import Partial

import jshort
from jshort.storage.records import RECORDS

FOLDER = Path(__file__).with_name("format1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
X = np.array(EXPECTED["x"])
NETWORK = Partial(lambda weights, x: jnp.tanh(x @ weights), np.zeros((3, 2)))
TABLE = pd.DataFrame({"a": X[:, 0], "job": np.where(X[:, 1] > 0.5, "nurse", "clerk")})
FRAME = pd.DataFrame(X, columns=["a", "b", "é"])
ADDED = {"narrow", "coding", "curves", "guessed", "probe", "robust", "nuisance_kernel"}
"""Fields with a default, which the earliest files lack."""
FIXED = {"ShortedKernelRidge": {"cv", "cross_fit"}, "ShortedKernelRidgeClassifier": {"cross_fit"}}
"""The same, for fields that other records have always had."""
USES = {
    "model": lambda model: model.predict(X),
    "network": lambda model: model.predict(X),
    "kernels": lambda kernel: kernel(X[:2]),
    "shorted": lambda kernel: kernel(X[:2]),
    "statistics": lambda statistics: statistics.prepare().keep(0).predict(X),
    "landmarks": lambda statistics: (statistics + statistics).prepare().keep(0.5).predict(X),
    "fixed": lambda regressor: regressor.predict(X),
    "tuned": lambda regressor: regressor.predict(X),
    "classifier": lambda classifier: classifier.predict_proba(FRAME),
    "fixed_classifier": lambda classifier: classifier.predict_proba(X),
    "adapted": lambda regressor: regressor.predict(X),
    "adapted_classifier": lambda classifier: classifier.predict_proba(X),
    "eraser": lambda e: e.partial_fit(X, nuisance=["west", "east"] * 2 + ["west"]).transform(X),
    "table": lambda model: model.predict(TABLE).probability_high,
}


def load(name):
    return jshort.load(FOLDER / f"{name}.jshort", like=NETWORK)


def contents(path):
    """The structure with its arrays in place, and the names of its records."""
    with safetensors.safe_open(path, "numpy") as file:
        names = set()

        def resolved(item):
            names.add(item.get("class"))
            if "array" in item:
                return file.get_tensor(item["array"])
            if item.get("class") in FIXED:
                item["fields"] = {
                    k: v for k, v in item["fields"].items() if k not in FIXED[item["class"]]
                }
            return {key: value for key, value in item.items() if key not in ADDED}

        return json.loads(file.metadata()["structure"], object_hook=resolved), names - {None}


@pytest.mark.parametrize("name", USES)
def test_each_kind_of_file_gives_what_it_gave(name):
    np.testing.assert_allclose(USES[name](load(name)), EXPECTED[name], rtol=1e-10)


@pytest.mark.parametrize("name", USES)
def test_each_opens_whole_and_is_written_again_as_it_was(name, path):
    jshort.save(path, load(name))
    np.testing.assert_equal(contents(path), contents(FOLDER / f"{name}.jshort"))


def test_counts_and_labels_survive():
    assert load("statistics").rows == 24
    assert load("classifier").predict(FRAME).tolist() == EXPECTED["classes"]


def test_these_files_hold_every_record():
    held = set().union(*(contents(path)[1] for path in FOLDER.glob("*.jshort")))
    assert RECORDS.keys() == held
