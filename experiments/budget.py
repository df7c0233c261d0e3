"""Whether "within budget" can be believed: tuned fits and their audits, judged on many new rows."""

import warnings
from typing import Any

import jax
import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt
from rich.progress import track

import jshort
from experiments.common import Report, Settings
from experiments.drawn import FLAWS, NUISANCES, Population
from jshort.sklearn import BudgetWarning, ShortedKernelRidgeCV

BUDGET = 0.01


class Config(Settings):
    first_seed: NonNegativeInt
    rows: list[PositiveInt]
    repeats: PositiveInt
    """Of each number of rows with each kind of nuisance."""
    audited: PositiveInt
    new: PositiveInt


def run(config: Config) -> Report:
    cases = [(n, kind) for n in config.rows for kind in NUISANCES for _ in range(config.repeats)]
    seeded = list(enumerate(cases, config.first_seed))
    return Report(summary(pd.DataFrame(trial(config, s, *case) for s, case in track(seeded))))


def trial(config: Config, seed: int, n: int, nuisance: Any) -> dict[str, Any]:
    """One fit in five has a linear kernel, and one in five preserves the target."""
    rng = np.random.default_rng(seed)
    population, flaw = Population.drawn(rng, nuisance), FLAWS[seed % len(FLAWS)]
    linear, preserving = rng.random(2) < 0.2
    train, audited = (population.flawed_rows(rng, size, flaw) for size in (n, config.audited))
    new = population.rows(rng, config.new)
    audited.pop("sample_weight", None)
    for rows in train, audited, new:
        rows["given"] = rows["y"] if preserving else None

    with warnings.catch_warnings(action="ignore", category=BudgetWarning):
        model = ShortedKernelRidgeCV(BUDGET, kernel="linear" if linear else "rbf").fit(**train)
    predictions, mean = model.predict(new["X"]), train["y"].mean()
    with jax.enable_x64(True):
        leakage = float(jshort.leakage(predictions, new["nuisance"], new["given"]))
    return {
        "seed": seed,
        "rows": n,
        "nuisance": f"{nuisance} groups" if isinstance(nuisance, int) else nuisance,
        "flaw": flaw,
        "claimed": model.within_budget_,
        "constant": model.alpha_ == np.inf,
        "reported": model.leakage_,
        "leakage": leakage,
        "error": np.mean((predictions - new["y"]) ** 2) / np.mean((mean - new["y"]) ** 2),
        "verdict": model.audit(**audited).verdict,
    }


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """For all the fits, and then by each thing that was varied."""

    def line(fits: pd.DataFrame) -> dict[str, Any]:
        claims, over = fits[fits.claimed & ~fits.constant], fits[fits.leakage > BUDGET]
        under = fits[(fits.leakage <= BUDGET) & ~fits.constant]
        return {
            "fits": len(fits),
            "declined": (~fits.claimed).sum(),
            "constant": fits.constant.sum(),
            "claimed": len(claims),
            "over_twice": (claims.leakage > 2 * BUDGET).sum(),
            "worst_claim": claims.leakage.max(),
            "claims_reported": claims.reported.mean(),
            "claims_leak": claims.leakage.mean(),
            "declined_reported": fits.reported[~fits.claimed].mean(),
            "declined_leak": fits.leakage[~fits.claimed].mean(),
            "error": fits.error.mean(),
            "worst_error": fits.error.max(),
            "over": len(over),
            "over_passed": (over.verdict == "within budget").sum(),
            "over_caught": (over.verdict == "over budget").sum(),
            "under": len(under),
            "under_passed": (under.verdict == "within budget").sum(),
            "under_failed": (under.verdict == "over budget").sum(),
        }

    parts = [("all", trials)]
    parts += [
        part for by in ("rows", "nuisance", "flaw") for part in trials.groupby(by, sort=False)
    ]
    return pd.DataFrame({"tables": name} | line(fits) for name, fits in parts)
