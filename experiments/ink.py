"""The study of `jshort demo`, on either set of digits."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from experiments import data
from experiments.common import Report, Settings
from jshort.demo import picture, study


class Config(Settings):
    images: Literal["digits", "mnist5k"]
    lengthscale: PositiveFloat
    ridge: PositiveFloat
    seeds: PositiveInt


def run(config: Config) -> Report:
    grey, labels = study.digits() if config.images == "digits" else data.mnist5k()
    outcomes = study.run(
        grey, labels, config.seeds, config.lengthscale, config.ridge, progress=True
    )
    rows = [
        (field, name, average(values), values.min(), values.max())
        for field, average in (("keep", np.median), ("accuracy", np.mean))
        for name, values in study.collect(outcomes, field).items()
    ]
    table = pd.DataFrame(rows, columns=["quantity", "of", "typical", "least", "most"])
    return Report(table, picture.draw(outcomes))
