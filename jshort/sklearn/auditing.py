"""Evidence, from held-out rows, of what predictions or embeddings still say about a nuisance."""

import dataclasses
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.special
from scipy.optimize import brentq

from jshort import _checks as check
from jshort._jax import compiled
from jshort.diagnostics.leakage import MEASURABLE, Design, too_few_rows
from jshort.sklearn import probes
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import Groups, nuisances
from jshort.subspaces.reading import factorize, infer

CONFIDENCE = 0.95


@dataclasses.dataclass(frozen=True)
class Audit:
    """What `audit` found. Printing it gives a report.

    Attributes:
        rows: How many were audited.
        leakage: `jshort.leakage`: the adjusted R² of the worst output on the nuisance.
        interval: A 95% interval for it.
        worst_gap: The most that a group of 30 rows or more differs from the rest, in standard
            deviations, or None if there is no such group.
        groups: A row for each group, with its count, its mean in the output that leaks most, its
            worst gap and, for decisions, its selection and error rates.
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
            unknown = f"no group has {MEASURABLE} rows"
            lines["Worst group gap"] = (
                unknown if self.worst_gap is None else f"{self.worst_gap:.2f} sd"
            )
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
        table = [self.groups.to_string(index=False, float_format="{:.3f}".format)] * bool(
            len(self.groups)
        )
        return "\n".join([*lines, *table, *self.notes()])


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
    outputs = np.asarray(check.rows("values", values, (1, 2)))
    rounding = np.finfo(outputs.dtype if outputs.dtype.kind == "f" else float).eps
    outputs, subspace = (
        outputs.reshape(len(outputs), -1).astype(float),
        infer("nuisance", nuisance, given),
    )
    parts = nuisances(subspace)
    subjects = None if groups is None else factorize("groups", groups)[0]
    for part in parts:
        check.same_length(
            values=outputs, nuisance=part.data, y=y, decisions=decisions, groups=subjects
        )
    # Shorting can cancel an output down to the rounding error of the target that it came from.
    size = np.abs(outputs).max(axis=0)
    if y is not None and decisions is None:
        y = np.asarray(check.rows("y", y, (1, 2)) if np.asarray(y).dtype.kind in "fiu" else y)
        size = np.maximum(
            size,
            np.abs(y).max() if y.shape[1:] == np.shape(values)[1:] and y.dtype.kind == "f" else 0,
        )
    varies = np.ptp(outputs, axis=0) > 64 * rounding * size
    outputs = np.where(varies, outputs, outputs[0])

    with jax.enable_x64(True):
        design, r2, leakage, gap, (rank, freedom) = jax.device_get(_measure(outputs, subspace))
    if np.isnan(leakage):
        raise too_few_rows(len(outputs))
    units = len(outputs) if subjects is None else subjects.max() + 1
    freedom = max(freedom - (len(outputs) - units), rank + 1)
    table = _by_group(subspace, outputs, design, int(r2.argmax()), _rates(y, decisions, classes))
    probe = probes.Probes(outputs, subjects)
    preserved = {} if y is None else {"target": probe.linear(_numbers(y, decisions is not None))}
    if design.given.shape[1]:
        preserved["given"] = probe.linear(design.given)
    low, high = _interval(float(r2.max()), rank, freedom, outputs.shape[1])
    return Audit(
        rows=len(outputs),
        leakage=float(leakage),
        interval=(min(low, float(leakage)), max(high, float(leakage)) * bool(varies.any())),
        worst_gap=float(gap.max()) if design.contrasts.any() else None,
        groups=table,
        linear_probe=probe.linear(design.nuisance, design.given),
        probe=probe.forest(design.nuisance, design.given),
        preserved=preserved,
        constant=not varies.any(),
    )


@compiled()
def _measure(outputs: jax.Array, subspace: Subspace) -> tuple:
    design = Design.of(subspace, len(outputs), outputs.dtype)
    r2, gap = design.measure(outputs)
    return design, r2, design.adjusted(r2.max()), gap, design.freedom


def _interval(r2: float, rank: float, freedom: float, outputs: int) -> tuple[float, float]:
    """From the noncentral F distribution, widened for having taken the worst of the outputs."""
    if not rank:
        return 0.0, 0.0
    left, tail = freedom - rank, (1 - CONFIDENCE) / 2
    statistic = r2 / max(1 - r2, 1e-9) * left / rank

    def bound(below: float) -> float:
        def excess(share: float) -> float:
            return (
                scipy.special.ncfdtr(rank, left, freedom * share / (1 - share), statistic) - below
            )

        top = 1 - 1e-4
        return 0.0 if excess(0) <= 0 else 1.0 if not excess(top) < 0 else brentq(excess, 0, top)

    # Removal can leave an R² far below chance, which is luck and not evidence of a tighter bound.
    return bound(1 - tail / outputs), max(bound(tail), 3 / (freedom + 3))


def _numbers(y: Any, labels: bool) -> np.ndarray:
    array = np.asarray(y)
    if labels or array.dtype.kind not in "fiu":
        codes, names = factorize("y", array.ravel())
        return np.eye(len(names))[codes]
    return array.reshape(len(array), -1).astype(float)


def _rates(y: Any, decisions: Any, classes: Any) -> pd.DataFrame:
    """Columns whose mean over a group is a rate."""
    rates = pd.DataFrame()
    if decisions is None:
        return rates
    chosen, truth = np.ravel(decisions), None if y is None else np.ravel(y)
    if classes is None:
        classes = np.unique(chosen if truth is None else np.r_[chosen, truth])
    for label in classes[1:] if len(classes) == 2 else classes:
        rates["selection rate" + ("" if len(classes) == 2 else f" of {label}")] = chosen == label
    if truth is not None:
        rates["error rate"] = chosen != truth
        if len(classes) == 2:
            rates["false positive rate"] = np.where(truth == classes[0], chosen != truth, np.nan)
            rates["false negative rate"] = np.where(truth == classes[1], chosen != truth, np.nan)
    return rates


def _by_group(
    subspace: Subspace, outputs: np.ndarray, design: Design, worst: int, rates: pd.DataFrame
) -> pd.DataFrame:
    def residuals(columns: np.ndarray) -> np.ndarray:
        centred = columns - columns.mean(axis=0)
        return centred - design.given @ (design.given.T @ centred)

    left, tables = residuals(outputs), []
    left /= np.where(left.std(axis=0) > 0, left.std(axis=0), 1)
    for index, part in enumerate(nuisances(subspace)):
        if isinstance(part, Groups):
            codes = np.asarray(part.data)
            grouped = rates.assign(mean=outputs[:, worst]).astype(float).groupby(codes)
            table = grouped.mean()
            members = residuals(1.0 * (codes[:, None] == table.index.to_numpy()))
            gaps = members.T @ left / np.maximum(np.sum(members**2, axis=0), 1e-9)[:, None]
            front = {
                "nuisance": index,
                "group": [part.levels.names[code] for code in table.index],
                "count": grouped.size(),
                "mean": table.pop("mean"),
                "gap": np.take_along_axis(gaps, np.abs(gaps).argmax(axis=1)[:, None], 1)[:, 0],
            }
            tables.append(pd.DataFrame(front).join(table))
    columns = ["nuisance", "group", "count", "mean", "gap"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
