"""Seeded tables with a nuisance, and with the flaws of real ones. New rows have none."""

from dataclasses import dataclass
from typing import Any

import numpy as np

NUISANCES = (2, 3, 8, 20, 40, "number", "skewed", "curved")
"""A count of groups, or a kind of number. A curved one also acts through its square."""
FLAWS = ("none", "far nuisance", "far feature", "copies", "weights")
FEATURES = 6


@dataclass(frozen=True)
class Population:
    nuisance: Any
    shares: np.ndarray
    """Of the groups."""
    shifts: np.ndarray
    """How each group, or a number and its square, moves the features."""
    effects: np.ndarray
    """How it moves the target, other than through the features."""
    slopes: np.ndarray
    noise: float

    @classmethod
    def drawn(cls, rng: np.random.Generator, nuisance: Any) -> "Population":
        k = 2 if isinstance(nuisance, str) else nuisance
        moved = np.arange(FEATURES) < rng.choice([1, 2, 4])
        return cls(
            nuisance,
            shares=rng.dirichlet(np.full(k, rng.choice([2.0, 100.0]))),
            shifts=rng.normal(size=(k, FEATURES)) * moved * rng.choice([0.3, 0.7, 1.5]),
            effects=rng.normal(size=k) * rng.choice([0.0, 0.5, 2.0]),
            slopes=np.r_[1.0, rng.normal(size=FEATURES - 1) * rng.choice([0.2, 0.7])],
            noise=rng.choice([0.3, 1.0]),
        )

    def rows(self, rng: np.random.Generator, n: int) -> dict[str, Any]:
        """As the arguments of an estimator's `fit`."""
        if isinstance(self.nuisance, str):
            z = rng.normal(size=n)
            z = np.exp(0.6 * z) - 1.2 if self.nuisance == "skewed" else z
            columns = np.column_stack([z, (z**2 - 1) * (self.nuisance == "curved")])
            z = 45 + 9 * z
        else:
            codes = rng.choice(self.nuisance, n, p=self.shares)
            columns, z = np.eye(self.nuisance)[codes], codes.astype(str)
        x = rng.normal(size=(n, FEATURES)) + columns @ self.shifts
        y = x @ self.slopes + np.sin(2 * x[:, -1]) + columns @ self.effects
        return {"X": x, "y": y + self.noise * rng.normal(size=n), "nuisance": z}

    def flawed_rows(self, rng: np.random.Generator, n: int, flaw: str) -> dict[str, Any]:
        rows, typos = self.rows(rng, n), rng.choice(n, rng.integers(1, 4), replace=False)
        if flaw == "far nuisance" and isinstance(self.nuisance, str):
            rows["nuisance"][typos] = rng.choice([-999, 450, 9999])
        elif flaw.startswith("far"):
            cells = typos, rng.integers(FEATURES, size=len(typos))
            rows["X"][cells] = rng.choice([-999, 99, 99999])
        elif flaw == "copies":
            copied = rng.integers(n // rng.choice([2, 4]), size=n)
            rows = {name: values[copied] for name, values in rows.items()}
        elif flaw == "weights":
            rows["sample_weight"] = rng.lognormal(0, 0.7, n) * rng.choice([1 / n, 1, 1000])
        return rows
