"""One shape for every fit, so that the tests share their compilations."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    site: np.ndarray

    @property
    def frame(self):
        return pd.DataFrame(self.x, columns=list("abcd")).assign(site=self.site)


def rows(n=240, seed=0, share=0.5, shift=1.5):
    """`share` of the rows are from the north, which moves a feature that the target follows."""
    rng = np.random.default_rng(seed)
    north = rng.permutation(n) < share * n
    x = rng.normal(size=(n, 4)) + np.outer(north, [shift, 0, 0, 0])
    y = x[:, 0] + np.sin(x[:, 1]) + x[:, 2] + 0.3 * rng.normal(size=n)
    return Rows(x, y, np.where(north, "north", "south"))


TRAIN, NEW = rows(), rows(seed=1)
