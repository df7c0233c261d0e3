"""What every experiment takes and gives."""

from dataclasses import dataclass

import pandas as pd
import pydantic
from matplotlib.figure import Figure


class Settings(pydantic.BaseModel):
    """The base of each `Config`. Unknown keys and values of the wrong type are errors."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, strict=True)


@dataclass(frozen=True)
class Report:
    table: pd.DataFrame
    figure: Figure | None = None
