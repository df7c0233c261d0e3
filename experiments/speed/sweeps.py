"""A sweep over ridges and keeps, with its refit, beside the peers' search over plain ridges."""

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from experiments.common import Report, Settings
from experiments.speed import race
from experiments.speed.learning import LENGTHSCALE, problem

GAMMA = 1 / (2 * LENGTHSCALE**2)


class Config(Settings):
    rows: list[PositiveInt]
    peers: list[Literal["himalaya", "GridSearchCV", "PyTorch, eigh", "PyTorch, Cholesky"]]
    least_ridge: PositiveFloat
    most_ridge: PositiveFloat
    ridges: PositiveInt
    keeps: PositiveInt
    folds: PositiveInt


def setting(config: Config, rows: int) -> tuple:
    """The data, ridges and folds. Every job answers with its plain fits' mean held-out error."""
    x, y, z, _, _ = problem(rows)
    fold = np.arange(rows) % config.folds
    cv = [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in range(config.folds)]
    return x, y, z, np.geomspace(config.least_ridge, config.most_ridge, config.ridges), cv


def with_jshort(config: Config, rows: int) -> race.Job:
    from jshort import kernels, subspaces, sweep

    race.start_jax()
    x, y, z, ridges, cv = setting(config, rows)
    keeps = np.linspace(0, 1, config.keeps)

    def job() -> np.ndarray:
        data = kernels.RBF(LENGTHSCALE), x, y, subspaces.covariates(z)
        grid = sweep(*data, ridges, keeps, cv, intercept=False)
        grid.refit(grid.best(max_leakage=0.05))
        return np.asarray(grid.loss)[0, :, -1].min()

    return job


def with_himalaya(config: Config, rows: int) -> race.Job:
    from himalaya.kernel_ridge import KernelRidgeCV

    x, y, _, ridges, cv = setting(config, rows)
    search = KernelRidgeCV(ridges, "rbf", {"gamma": GAMMA}, cv=cv, warn=False)
    return lambda: -search.fit(x, y[:, None]).cv_scores_[0]


def with_scikit_learn(config: Config, rows: int) -> race.Job:
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV

    x, y, _, ridges, cv = setting(config, rows)
    model = KernelRidge(kernel="rbf", gamma=GAMMA)
    search = GridSearchCV(model, {"alpha": ridges}, cv=cv, scoring="neg_mean_squared_error")
    return lambda: -search.fit(x, y).best_score_


def with_pytorch(config: Config, rows: int, eigh: bool) -> race.Job:
    """One eigendecomposition for each fold, or one Cholesky factor for each fold and ridge."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y, _, ridges, cv = setting(config, rows)
    x, y, ridges = (torch.tensor(a, device=device) for a in (x, y, ridges))

    def solve(gram: torch.Tensor, y: torch.Tensor, ridge: torch.Tensor) -> torch.Tensor:
        shifted = gram.clone()
        shifted.diagonal().add_(ridge)
        return torch.cholesky_solve(y[:, None], torch.linalg.cholesky_ex(shifted)[0])

    def job() -> np.ndarray:
        gram, loss = torch.exp(-GAMMA * torch.cdist(x, x) ** 2), 0
        for train, test in cv:
            inner = gram[train][:, train]
            if eigh:
                values, vectors = torch.linalg.eigh(inner)
                coef = vectors @ ((y[train] @ vectors)[:, None] / (values[:, None] + ridges))
            else:
                coef = torch.hstack([solve(inner, y[train], ridge) for ridge in ridges])
            loss += ((gram[test][:, train] @ coef - y[test, None]) ** 2).sum(0) / rows
        solve(gram, y, ridges[loss.argmin()])
        return loss.min().cpu().numpy()

    return job


PEERS = {
    "himalaya": with_himalaya,
    "GridSearchCV": with_scikit_learn,
    "PyTorch, eigh": partial(with_pytorch, eigh=True),
    "PyTorch, Cholesky": partial(with_pytorch, eigh=False),
}


def run(config: Config) -> Report:
    lines = []
    for rows in config.rows:
        ours = race.lap(partial(with_jshort, config, rows))
        for peer in config.peers:
            theirs = race.lap(partial(PEERS[peer], config, rows))
            error = race.difference(ours.answer, theirs.answer)
            lines.append(race.row(f"sweep, {rows:,} rows", peer, ours, theirs, error, 1e-6))
    return Report(pd.DataFrame(lines))
