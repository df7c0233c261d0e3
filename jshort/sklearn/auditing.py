"""Evidence, from held-out rows, of what predictions or embeddings still say about a nuisance."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import pandas as pd

from jshort import _checks as check
from jshort._jax import program
from jshort.diagnostics.leakage import MEASURABLE, NuisanceBasis, too_few_rows
from jshort.sklearn.breakdown import by_group, rates
from jshort.sklearn.columns import check_aligned
from jshort.sklearn.interval import interval
from jshort.sklearn.probes import probe
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import check_rows, nuisances
from jshort.subspaces.reading import factorize, infer


@dataclasses.dataclass(frozen=True)
class Audit:
    """What `audit` found. Printing it gives a report.

    Attributes:
        rows: How many were audited.
        leakage: `jshort.leakage`: the adjusted R² of the worst output on the nuisance.
        interval: A 95% interval for it.
        worst_gap: The most that a group of 30 rows or more differs from the rest, in standard
            deviations, or None if there is no such group.
        groups: A row for each group, with its nuisance column's name or position, its count, its
            mean in the output that leaks most, its worst gap and, for decisions, its selection
            and error rates.
        linear_probe: The cross-validated R² with which all outputs together predict the nuisance.
        probe: The same for a forest, which also sees differences in spread and shape.
        preserved: The cross-validated R² with which the outputs linearly predict "target" and
            "given". Compare it with an audit from before the removal.
        constant: Whether the outputs do not vary, so that nothing is left to predict with.
    """

    rows: int
    leakage: float
    interval: tuple[float, float]
    worst_gap: float | None
    groups: pd.DataFrame
    linear_probe: float
    probe: float
    preserved: dict[str, float]
    constant: bool

    def summary(self) -> dict[str, str]:
        """The figures as text, by name, without the table of groups."""
        low, high = self.interval
        lines = {
            "Rows": f"{self.rows:,}",
            "Linear leakage (95% interval)": f"{self.leakage:.3f} ({low:.3f} to {high:.3f})",
        }
        if len(self.groups):
            gap, unknown = self.worst_gap, f"no group has {MEASURABLE} rows, and as many outside it"
            lines["Worst group gap"] = unknown if gap is None else f"{gap:.2f} sd"
        lines["Nuisance found by a linear probe (R²)"] = f"{self.linear_probe:.3f}"
        lines["Nuisance found by a nonlinear probe (R²)"] = f"{self.probe:.3f}"
        names = {"target": "Target explained (R²)", "given": "Preserved variables explained (R²)"}
        return lines | {names[name]: f"{share:.3f}" for name, share in self.preserved.items()}

    def notes(self) -> list[str]:
        """What a reader should not miss."""
        if self.constant:
            return ["Nothing is left: the outputs are constant."]
        notes = []
        if self.preserved.get("target", 1) < 0.01:
            notes.append("Nothing is left that predicts the target.")
        if self.probe > self.linear_probe + 0.02:
            notes.append(
                "The nuisance can still be read nonlinearly: zero covariance is not independence."
            )
        return notes

    def __str__(self) -> str:
        lines = [f"{name:<42}{value}" for name, value in self.summary().items()]
        if len(self.groups):
            lines.append(self.groups.to_string(index=False, float_format="{:.3f}".format))
        return "\n".join(lines + self.notes())


def audit(
    values: Any,
    nuisance: Any,
    given: Any = None,
    *,
    y: Any = None,
    decisions: Any = None,
    classes: Any = None,
    groups: Any = None,
) -> Audit:
    """Audit predictions or embeddings. Use rows that played no part in the fit.

    Args:
        values: (n,) or (n, outputs).
        nuisance: Read as `jshort.leakage` reads it.
        given: What was to be preserved. Only the rest of the nuisance counts as leakage.
        y: The targets, to measure how much of them survives, and error rates.
        decisions: A classifier's predicted labels, for selection and error rates.
        classes: The labels that decisions may take. Of two, the second counts as selected.
        groups: A subject for each row. The interval and the probes then count subjects, not rows.
    """
    check_aligned(values=values, nuisance=nuisance, given=given)
    values = np.asarray(check.rows("values", values, (1, 2)))
    subspace = infer("nuisance", nuisance, given)
    parts = nuisances(subspace)
    subjects = None if groups is None else factorize("groups", groups)[0]
    check_rows("nuisance", subspace, values=values, y=y, decisions=decisions, groups=subjects)
    targets = None if y is None else _targets(y, labels=decisions is not None)
    outputs = _without_rounding(values, targets, labels=decisions is not None)
    constant = not np.ptp(outputs, axis=0).any()

    with jax.enable_x64(True):
        basis, r2, leakage, gaps, gap, (rank, freedom) = jax.device_get(_measure(outputs, subspace))
    if np.isnan(leakage):
        raise too_few_rows(len(outputs))
    repeats = 0 if subjects is None else len(subjects) - len(np.unique(subjects))
    low, high = interval(r2.max(), rank, max(freedom - repeats, rank + 1), outputs.shape[1])

    explained = functools.partial(probe, outputs, subjects)
    preserved = {} if targets is None else {"target": explained(targets)}
    if basis.given.shape[1]:
        preserved["given"] = explained(basis.given)

    named = list(zip(_names(nuisance, len(parts)), parts, strict=True))
    averaged = {"mean": outputs[:, r2.argmax()]} | rates(y, decisions, classes)
    return Audit(
        rows=len(outputs),
        leakage=float(leakage),
        interval=(0.0, 0.0) if constant else (float(min(low, leakage)), float(max(high, leakage))),
        worst_gap=float(gap) if np.isfinite(gap) else None,
        groups=by_group(named, averaged, gaps),
        linear_probe=explained(basis.nuisance, basis.given),
        probe=explained(basis.nuisance, basis.given, forest=True),
        preserved=preserved,
        constant=constant,
    )


@program()
def _measure(outputs: Any, subspace: Subspace) -> tuple:
    basis = NuisanceBasis.of(subspace, len(outputs), outputs.dtype)
    r2, gaps = basis.measure(outputs)
    return basis, r2, basis.adjusted(r2.max()), gaps, basis.worst(gaps).max(), basis.freedom


def _targets(y: Any, labels: bool) -> np.ndarray:
    """As columns of numbers, one-hot for labels."""
    if labels or np.asarray(y).dtype.kind not in "fiu":
        codes, names = factorize("y", np.ravel(y))
        return np.eye(len(names))[codes]
    return np.asarray(check.rows("y", y, (1, 2)), float).reshape(len(y), -1)


def _without_rounding(values: np.ndarray, targets: np.ndarray | None, labels: bool) -> np.ndarray:
    """As float64 columns, made constant where they vary by rounding error alone."""
    outputs = values.reshape(len(values), -1).astype(float)
    size = np.abs(outputs).max(axis=0)
    # Shorting can cancel a prediction down to the rounding error of the target that it came from.
    if labels:
        size = np.maximum(size, 1)
    elif targets is not None and targets.shape == outputs.shape:
        size = np.maximum(size, np.abs(targets).max(axis=0))
    rounding = float(np.finfo(values.dtype if values.dtype.kind == "f" else float).eps) ** 0.75
    return np.where(np.ptp(outputs, axis=0) > rounding * size, outputs, outputs[0])


def _names(nuisance: Any, count: int) -> list[Any]:
    """What pandas calls each column of the nuisance, or else its position."""
    if isinstance(nuisance, pd.DataFrame):
        return list(nuisance.columns)
    if isinstance(nuisance, pd.Series) and nuisance.name is not None:
        return [nuisance.name]
    return list(range(count))
