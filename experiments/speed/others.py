"""Everything else that is public, small and large, and the machine's matrix-multiply rate."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from pydantic import PositiveInt

import jshort
from experiments import data
from experiments.common import Report, Settings
from experiments.speed.learning import LENGTHSCALE, problem
from jshort import kernels, solvers, subspaces
from jshort.sklearn import ShortedKernelRidgeCV, audit


class Config(Settings):
    rows: list[PositiveInt]
    command_rows: PositiveInt


def calls(rows: int) -> dict[str, Callable[[], Any]]:
    """Operators are an eighth as wide as there are rows."""
    x, y, z, *validation = problem(rows)
    kernel, nuisance = kernels.RBF(LENGTHSCALE), subspaces.covariates(z)
    fit, gram = (kernel, x, y, nuisance), np.asarray(kernel(x))
    small, prepared = gram[: rows // 8, : rows // 8], jshort.prepare(*fit)
    both = kernels.Separable(kernel, np.eye(2) + 0.5), x, np.column_stack([y, x[:, 0]]), nuisance
    return {
        "sqrtm_psd": lambda: jshort.sqrtm_psd(small),
        "short": lambda: jshort.short(small, x[: len(small)]),
        "greedy, 8 steps": lambda: jshort.greedy(small, 8),
        "spectral_projector, soft": lambda: jshort.spectral_projector(small, 1.0, 0.1),
        "fit": lambda: jshort.fit(*fit),
        "fit, CG": lambda: jshort.fit(*fit, solver=solvers.CG()),
        "fit, principal(8)": lambda: jshort.fit(kernel, x, y, subspaces.principal(8)),
        "fit, Separable": lambda: jshort.fit(*both),
        "Problem.keep": lambda: prepared.keep(0.5),
        "Path.effective_dimension": lambda: prepared.keep_path([0.5, 0]).effective_dimension(),
        "learn, effects": lambda: jshort.learn(*fit, validation, 1.0, "effects", pool=False),
        "sweep, leave-one-out": lambda: jshort.sweep(*fit, cv="loo"),
        "leakage": lambda: jshort.leakage(y, z),
        "audit": lambda: audit(y, z),
        "ShortedKernelRidgeCV": lambda: ShortedKernelRidgeCV().fit(x, y, nuisance=z),
    }


def commands(rows: int, folder: Path) -> Iterator[tuple[str, list]]:
    table, model = folder / "table.csv", folder / "model.jshort"
    data.frame("diamonds").sample(rows, random_state=0).to_csv(table, index=False)
    target, group = data.COLUMNS["diamonds"]
    yield "--help", []
    yield "fit", [table, "--target", target, "--remove-group", group, "--out", model]
    yield "predict", [model, table]
    yield "demo", ["--out", folder / "demo.png"]


def seconds(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - started


def run(config: Config) -> Report:
    lines = []
    with jax.enable_x64():
        for dtype in (np.float64, np.float32):
            a = jax.numpy.ones((3000, 3000), dtype)
            best = min(seconds(lambda a=a: a @ a) for _ in range(4))
            lines.append({"call": f"matmul, {a.dtype}", "GFLOP/s": 2 * len(a) ** 3 / best / 1e9})
        for rows in config.rows:
            for name, call in calls(rows).items():
                jax.clear_caches()
                first, warm = seconds(call), np.median([seconds(call) for _ in range(3)])
                lines.append({"call": name, "rows": rows, "first_s": first, "warm_s": warm})
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in commands(config.command_rows, Path(folder)):
            command = [Path(sys.executable).with_name("jshort"), name, *arguments]
            first = seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True))
            lines.append({"call": f"jshort {name}", "first_s": first})
    return Report(pd.DataFrame(lines))
