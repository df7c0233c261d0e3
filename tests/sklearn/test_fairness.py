"""The comparison in `experiments/fairness.py` measures what it says."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from experiments import fairness
from jshort.sklearn.tuned import ALPHAS
from tests import reference
from tests.sklearn.tables import NEW, TRAIN


def test_the_peers_ridge_is_the_dense_one():
    x, y = TRAIN.x, np.column_stack([TRAIN.y, TRAIN.x[:, 0]])
    expected = [reference.ridge(reference.rbf(2.0), x, y, NEW.x, alpha) for alpha in ALPHAS]
    assert_allclose(fairness.ridge(x, y, NEW.x, 1 / 8, ALPHAS), np.stack(expected, 1), atol=1e-8)


def test_a_peer_is_matched_along_the_curve_and_never_beyond_its_least_leakage():
    table = pd.DataFrame(
        {
            "method": ["jshort", "jshort", "peer", "peer", "peer"],
            "leakage": [0.1, 0.3, 0.05, 0.2, 0.9],
            "error": [0.8, 0.4, 1, 1, 1],
        }
    )
    assert_allclose(fairness.matched(table), [0.8, 0.4, np.nan, 0.6, 0.4])
