"""An audit's findings, and the words for them."""

import dataclasses
from typing import Literal

import pandas as pd

from jshort.diagnostics.leakage import MEASURABLE

Verdict = Literal["within budget", "over budget", "inconclusive"]
FEW = 100
"""On fewer rows or subjects than this, a probe that finds nothing shows nothing."""


@dataclasses.dataclass(frozen=True)
class Audit:
    """What `audit` found. Printing it gives a report.

    Attributes:
        verdict: "within budget", "over budget" or "inconclusive".
        reason: Why, in a sentence.
        rows: How many were audited.
        subjects: How many subjects they come from. Copies of a row are one subject.
        far_rows: How many more were left out, for a far value in the nuisance or `given`.
        leakage: `jshort.leakage`: the adjusted R² of the worst output on the nuisance. A few far
            outputs are first pulled in, if that shows more.
        interval: A 95% interval for it.
        worst_gap: The most that a group of 30 rows or more differs from the rest, in standard
            deviations, or None if there is no such group.
        groups: A row for each group, with its nuisance column's name or position, its count, its
            mean in the output that leaks most, its worst gap and, for decisions, its selection
            and error rates.
        linear_probe: The cross-validated R² with which all outputs together predict the nuisance,
            in the contrast among its groups or columns that they predict best.
        probe: The same for a forest, which also sees differences in spread and shape.
        preserved: The cross-validated R² with which the outputs predict "target" and "given", by
            the better of the two probes.
        confounding: The share of the target's variance that the nuisance explains, if `y` is given.
        cost: The share of the target's variance that is predicted without removal and with it, if
            the outputs from `before` are given or the model is a tuned one.
        constant: Whether the outputs do not vary, so that nothing is left to predict with.
    """

    rows: int
    subjects: int
    far_rows: int
    leakage: float
    interval: tuple[float, float]
    worst_gap: float | None
    groups: pd.DataFrame
    linear_probe: float
    probe: float
    preserved: dict[str, float]
    confounding: float | None
    cost: tuple[float, float] | None
    constant: bool
    verdict: Verdict = "inconclusive"
    reason: str = ""

    def summary(self) -> dict[str, str]:
        """The figures as text, by name, without the table of groups."""
        (low, high), lines = self.interval, {"Rows": f"{self.rows:,}"}
        if self.subjects < self.rows:
            lines["Subjects"] = f"{self.subjects:,}"
        lines["Linear leakage (95% interval)"] = f"{self.leakage:.3f} ({low:.3f} to {high:.3f})"
        if len(self.groups):
            gap, unknown = (
                self.worst_gap,
                f"no group has {MEASURABLE} rows in it and {MEASURABLE} outside",
            )
            lines["Worst group gap"] = unknown if gap is None else f"{gap:.2f} sd"
        lines["Nuisance found by a linear probe (R²)"] = f"{self.linear_probe:.3f}"
        lines["Nuisance found by a nonlinear probe (R²)"] = f"{self.probe:.3f}"
        names = {"target": "Target explained (R²)", "given": "Preserved variables explained (R²)"}
        lines |= {names[name]: f"{share:.3f}" for name, share in self.preserved.items()}
        return lines | {"Verdict": self.verdict}

    def notes(self) -> list[str]:
        """What a reader should not miss."""
        notes = []
        if self.constant:
            notes.append("Nothing is left: the outputs are constant.")
        elif self.preserved.get("target", 1) < 0.01 and self.subjects >= FEW:
            notes.append("Nothing is left that predicts the target, by either probe.")
        if self.probe > self.linear_probe + 0.02:
            notes.append(
                "The nuisance can still be read nonlinearly: zero covariance is not independence."
            )
        if self.far_rows:
            notes.append(f"Rows left out of the audit for a far nuisance: {self.far_rows}.")
        if self.cost is not None:
            before, after = self.cost
            notes.append(
                f"The cost of removal: R² on the target goes from {before:.2f} to {after:.2f}."
            )
        lost = self.cost is None or self.cost[1] < 0.75 * self.cost[0]
        if lost and (self.confounding or 0) > 0.25:
            notes.append(
                f"The nuisance explains {self.confounding:.0%} of the target itself, and removal "
                "costs that much. If those differences are real, preserve the target: pass "
                "given=y, or --preserve with its column."
            )
        return notes

    def conclusion(self) -> str:
        """The verdict and its reason, as a sentence."""
        return f"{self.verdict.capitalize()}: {self.reason}."

    def __str__(self) -> str:
        lines = [f"{name:<42}{text}" for name, text in self.summary().items() if name != "Verdict"]
        if len(self.groups):
            lines.append(self.groups.to_string(index=False, float_format="{:.3f}".format))
        return "\n".join([*lines, *self.notes(), self.conclusion()])
