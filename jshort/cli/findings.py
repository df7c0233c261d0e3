"""The outcome of a fit in words and tables, for the terminal and the report alike."""

import math
from typing import Any

import pandas as pd

from jshort.tables.fitting import MOST_EXACT, AuditedModel, landmarks
from jshort.tables.reading import counted
from jshort.tables.roles import Roles

MOST_LISTED = 100
"""Past this many numeric features, as in a spectrum, only a few at each end are listed."""


def abridged(account: pd.DataFrame) -> pd.DataFrame:
    """The listing of the columns."""
    whole = account["Read as"].str.fullmatch(r"numbers [^;]*") & (account["Use"] == "feature")
    if len(plain := account.index[whole]) <= MOST_LISTED:
        return account
    shown = account.drop(plain[4:-3])
    shown.loc[plain[3]] = [f"{len(plain) - 6:,} more", "features", "`jshort columns` lists them"]
    return shown


def solver(rows: int) -> str:
    if count := landmarks(rows):
        return (
            f"Solver: Nyström with {count:,} landmarks, an approximation, since {rows:,} rows are "
            f"over {MOST_EXACT:,}."
        )
    return f"Solver: exact, on {rows:,} rows."


def tables(outcome: AuditedModel, roles: Roles) -> dict[str, pd.DataFrame]:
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


def notes(outcome: AuditedModel) -> list[str]:
    tuned, after = outcome.model.estimator, outcome.audits.get("After")
    gap = "" if tuned.gap_ is None else f", and its worst group gap is {tuned.gap_:.2f} sd"
    used = f"{outcome.rows - len(outcome.far):,} rows"
    lines = [
        f"The saved model uses {used}, cross-fitted with gamma {tuned.gamma_:.3g}, alpha "
        f"{tuned.alpha_:.3g} and keep {tuned.keep_:.3g}.",
        f"Its leakage on new rows should be {tuned.leakage_:.4f}, for a budget of "
        f"{tuned.max_leakage:g}{gap}.",
    ]
    if tuned.alpha_ == math.inf:
        lines = [
            f"Warning: the saved model is a constant. On these {used}, nothing that predicts "
            "better meets --max-leakage."
        ]
    if tuned.nuisance_kernel_ is not None:
        lines.append("The predictions followed a curve of the nuisance, so that was removed too.")
    if len(outcome.far):
        lines.append(f"Left out for a far value, such as a typo: {counted(outcome.far)}.")
    if not tuned.within_budget_:
        lines.append(
            "Warning: these rows cannot show that any setting meets --max-leakage, so the closest "
            "was fitted."
        )
    if after is None:
        return lines + outcome.notes
    about = f"The audit is of a refit without {after.rows + after.far_rows:,} of the rows."
    return [*lines, about, *outcome.notes, after.conclusion()]


def adaptation(
    estimator: Any, names: list[str], comparison: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """By title. `names` are those of the parts that could be removed."""
    found = {"Held-out rows": comparison.map(_figure).reset_index()}
    if not names:
        return found
    kept = pd.DataFrame({"candidate": names, "kept": [f"{k:.0%}" for k in estimator.keep_]})
    return {"The share kept of the plain fit's dependence": kept} | found


def verdict(estimator: Any, comparison: pd.DataFrame) -> list[str]:
    losses = comparison["loss"].to_dict()
    lines = [f"The saved model has alpha {estimator.alpha_:.3g}."]
    if estimator.weight_:
        lines.append(f"Each shifted row counts as {estimator.weight_:.3g} of the table's rows.")
    what = "Removal" if len(estimator.keep_) else "Pooling"
    others = losses.keys() - {"this model", "all shorted" if what == "Removal" else "pooled"}
    simpler = min(others, key=losses.__getitem__)
    if losses["this model"] < 0.95 * losses[simpler]:
        gain = 1 - losses["this model"] / losses[simpler]
        return [*lines, f"{what} helped: the held-out loss is {gain:.0%} below {simpler!r}."]
    return [*lines, f"{what} did not clearly help: {simpler!r} does about as well, or better."]


def _figure(value: float) -> str:
    if pd.isna(value):
        return "none"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
