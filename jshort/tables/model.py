"""What `jshort fit` saves: an estimator, and the way from a table to its features."""

import dataclasses
import warnings
from typing import Any

import pandas as pd

from jshort.subspaces.reading import as_pandas
from jshort.tables.columns import parse
from jshort.tables.encoding import Categories, Numbers, encode
from jshort.tables.reading import Say, counted
from jshort.tables.roles import refuse_gaps, require


@dataclasses.dataclass(frozen=True)
class TableModel:
    """A tuned estimator that reads its features from a table, by name.

    Attributes:
        target: The name of the predicted column.
        features: Each column's encoding, in the order of the estimator's features.
        estimator: A tuned or an adapted estimator from `jshort.sklearn`.
        missing: What `--missing` was in the fit, and so is by default in predictions.
    """

    target: str
    features: tuple[Numbers | Categories, ...]
    estimator: Any
    missing: str | None

    def predict(
        self, table: pd.DataFrame, missing: str | None = None, say: Say = warnings.warn
    ) -> pd.DataFrame:
        """A row for each row: `prediction` and, for classes, a `probability_` column for each."""
        values, missing = self._values(table := as_pandas(table)), missing or self.missing
        gaps = values.isna().any(axis=1).to_numpy()
        if missing is None:
            refuse_gaps(values)
        elif gaps.any():
            done = "Imputed missing features in" if missing == "impute" else "Missing features:"
            say(f"{done} {counted(values.loc[gaps])}{' left empty' * (missing == 'drop')}.")
        for each in self.features:
            if isinstance(each, Categories) and len(new := each.unseen(values.loc[:, each.name])):
                names = ", ".join(map(repr, new.unique()[:5])) + ", ..." * (new.nunique() > 5)
                say(
                    f"Column {each.name!r} has categories that the fit never saw, in "
                    f"{counted(new)}: {names}. They count as the average category."
                )
        x = encode(self.features, values)
        result = {"prediction": self.estimator.predict(x)}
        if hasattr(self.estimator, "classes_"):
            names = (f"probability_{label}" for label in self.estimator.classes_)
            result |= dict(zip(names, self.estimator.predict_proba(x).T, strict=True))
        frame = pd.DataFrame(result, table.index)
        frame.loc[gaps & (missing == "drop")] = None
        return frame

    def _values(self, table: pd.DataFrame) -> pd.DataFrame:
        """Through text, so that any data frame is read as its file would be."""
        names = [each.name for each in self.features]
        require(table, names)
        given = table.loc[:, names].rename_axis(table.index.name or "row")
        text = given.astype(object).where(given.notna(), "").map(lambda v: str(v).strip())
        return pd.DataFrame({f.name: parse(text[f.name], f.kind) for f in self.features})
