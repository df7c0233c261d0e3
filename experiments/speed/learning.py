"""`learn` beside PyTorch autograd through the dense solve: one parameter, optimiser and start."""

import math
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from experiments.common import Report, Settings
from experiments.speed import race

FEATURES, VALIDATION = 12, 500
LENGTHSCALE = FEATURES**0.5


class Config(Settings):
    rows: PositiveInt
    steps: PositiveInt
    ridge: PositiveFloat
    peers: list[Literal["PyTorch", "PyTorch, reduced"]]


def problem(rows: int) -> tuple[np.ndarray, ...]:
    """The target leans on a two-column nuisance, a third as much in validation as in training."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows + VALIDATION, FEATURES))
    z = x[:, :2] + 0.5 * rng.normal(size=(len(x), 2))
    lean = np.where(np.arange(len(x)) < rows, 1, 1 / 3)
    y = np.sin(x[:, 2:5]).sum(axis=1) + lean * z.sum(axis=1) + 0.1 * rng.normal(size=len(x))
    return x[:rows], y[:rows], z[:rows], x[rows:], y[rows:]


def with_jshort(config: Config) -> race.Job:
    from jshort import kernels, learn, subspaces

    race.start_jax()
    x, y, z, *validation = problem(config.rows)
    kernel, subspace = kernels.RBF(LENGTHSCALE), subspaces.covariates(z)
    options = {"ridge": config.ridge, "steps": config.steps, "intercept": False, "pool": False}
    return lambda: learn(kernel, x, y, subspace, validation, **options).losses


def with_pytorch(config: Config, reduced: bool) -> race.Job:
    """Autograd through the dense solve or, if `reduced`, through jshort's own k×k algebra."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y, z, x_val, y_val = (torch.tensor(a, device=device) for a in problem(config.rows))

    def job() -> np.ndarray:
        gram, cross = (
            torch.exp(-(torch.cdist(a, x) ** 2) / (2 * LENGTHSCALE**2)) for a in (x, x_val)
        )
        columns = torch.nn.functional.normalize(z - z.mean(0), dim=0)
        values, vectors = torch.linalg.eigh(columns.T @ gram @ columns)
        alpha = columns @ vectors / values.sqrt() @ vectors.T
        psi, psi_val = gram @ alpha, cross @ alpha
        gram.diagonal().add_(config.ridge)
        solved = torch.cholesky_solve(torch.column_stack([y, alpha]), torch.linalg.cholesky(gram))
        plain, shift = cross @ solved[:, 0], config.ridge * cross @ solved[:, 1:]
        b, w = psi.T @ solved[:, 0], config.ridge * psi.T @ solved[:, 1:]
        basis = torch.linalg.qr(vectors * values.sqrt() @ vectors.T)[0]
        log_unit = -torch.log(torch.diag(basis.T @ w @ basis)).mean()

        eye = torch.eye(2, dtype=w.dtype, device=device)

        def predict(log_odds: torch.Tensor) -> torch.Tensor:
            if reduced:
                return plain - shift @ torch.linalg.solve_ex(w + torch.exp(-log_odds) * eye, b)[0]
            strength = torch.sigmoid(log_odds)
            coef = torch.linalg.solve(torch.addmm(gram, -strength * psi, psi.T), y)
            return cross @ coef - strength * psi_val @ (psi.T @ coef)

        log_odds = torch.zeros((), dtype=torch.float64, device=device, requires_grad=True)
        adam = torch.optim.Adam([log_odds], lr=0.3, betas=(0.8, 0.9), eps=1e-15)
        losses = []
        for step in range(config.steps):
            adam.param_groups[0]["lr"] = 0.15 * (1 + math.cos(math.pi * step / config.steps))
            loss = torch.mean((predict(log_odds + log_unit) - y_val) ** 2)
            adam.zero_grad()
            loss.backward()
            adam.step()
            losses.append(loss.detach())
        return torch.stack(losses).cpu().numpy()

    return job


def run(config: Config) -> Report:
    ours, lines = race.lap(partial(with_jshort, config)), []
    case = f"{config.steps} learning steps, {config.rows:,} rows"
    for peer in config.peers:
        theirs = race.lap(partial(with_pytorch, config, peer != "PyTorch"))
        error = race.difference(ours.answer, theirs.answer)
        lines.append(race.row(case, peer, ours, theirs, error, 1e-6))
    return Report(pd.DataFrame(lines))
