"""The outcome of a fit in words and tables, for the terminal and the report alike."""

import pandas as pd

from jshort.tables.fitting import MOST_EXACT, Outcome, landmarks
from jshort.tables.roles import Roles

FEW_HELD_OUT = 100


def solver(rows: int) -> str:
    if count := landmarks(rows):
        return (
            f"Solver: Nyström with {count:,} landmarks, an approximation, since {rows:,} rows are "
            f"over {MOST_EXACT:,}."
        )
    return f"Solver: exact, on {rows:,} rows."


def tables(outcome: Outcome, roles: Roles) -> dict[str, pd.DataFrame]:
    """By title. Every cell is text."""
    if not outcome.audits:
        return {}
    figures = pd.DataFrame({name: audit.summary() for name, audit in outcome.audits.items()})
    found = {"Held-out audit, before and after removal": figures.reset_index(names="Measure")}
    for name in roles.remove_group:
        before, after = (
            audit.groups.loc[audit.groups["nuisance"] == name].drop(columns="nuisance")
            for audit in outcome.audits.values()
        )
        groups = before[["group", "count"]].astype(str)
        for measure in before.columns.drop(["group", "count"]):
            pairs = zip(before[measure], after[measure], strict=True)
            groups[measure] = [" → ".join(map(_figure, pair)) for pair in pairs]
        found[f"Held-out rows by {name} (before → after)"] = groups
    return found


def notes(outcome: Outcome) -> list[str]:
    tuned, after = outcome.model.estimator, outcome.audits.get("After")
    gap = "" if tuned.gap_ is None else f" and a worst group gap of {tuned.gap_:.2f} sd"
    lines = [
        f"The saved model uses all {outcome.rows:,} rows, cross-fitted with gamma "
        f"{tuned.gamma_:.3g}, alpha {tuned.alpha_:.3g} and keep {tuned.keep_:.3g}.",
        f"In cross-validation it has a leakage of {tuned.leakage_:.4f}{gap}, for a budget of "
        f"{tuned.max_leakage:g}.",
    ]
    if not tuned.within_budget_:
        lines.append("Warning: no setting meets --max-leakage, so the closest was fitted.")
    if after and after.interval[0] > tuned.max_leakage:
        lines.append(
            "Warning: on the held-out rows, leakage is clearly over --max-leakage. Trust that "
            "figure, since no choice was made on it. More rows, or a smaller budget, may lower it."
        )
    if after and after.rows < FEW_HELD_OUT:
        lines.append(f"With only {after.rows} held-out rows, the audit is rough.")
    return lines + outcome.notes


def _figure(value: float) -> str:
    if pd.isna(value):
        return "none"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
