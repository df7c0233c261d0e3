"""`trajectory` with its gradient, beside the same recursion and derivative rule in PyTorch."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from experiments.common import Report, Settings
from experiments.speed import race


class Config(Settings):
    steps: PositiveInt
    sizes: list[PositiveInt]


def problem(steps: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Mild effects that do not commute, and a task whose final energy is differentiated."""
    roots = np.random.default_rng(0).normal(size=(steps + 1, size, size))
    matrices = roots @ roots.mT / (20 * size)
    return matrices[1:], matrices[0]


def with_jshort(steps: int, size: int) -> race.Job:
    import jax

    from jshort import trajectory

    race.start_jax()
    gradient = jax.jit(jax.grad(lambda effects, task: trajectory(effects).energy(task)[-1]))
    return partial(gradient, *jax.device_put(problem(steps, size)))


def with_pytorch(steps: int, size: int) -> race.Job:
    """eigh's own backward pass is NaN at R₀ = I, so the peer gets the Sylvester rule too."""
    import torch

    class Root(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, a: torch.Tensor) -> torch.Tensor:
            values, vectors = torch.linalg.eigh(a)
            context.save_for_backward(roots := values.clamp(min=0).sqrt(), vectors)
            return (vectors * roots) @ vectors.T

        @staticmethod
        def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
            roots, v = context.saved_tensors
            return v @ (v.T @ gradient @ v / (roots[:, None] + roots)) @ v.T

    device = "cuda" if torch.cuda.is_available() else "cpu"
    effects, task = (torch.tensor(a, device=device) for a in problem(steps, size))

    def job() -> np.ndarray:
        r = eye = torch.eye(size, dtype=task.dtype, device=device)
        for effect in effects.requires_grad_().unbind():
            half = Root.apply(r)
            r = half @ (eye - effect) @ half
        return torch.autograd.grad((r * task).sum(), effects)[0].cpu().numpy()

    return job


def run(config: Config) -> Report:
    lines = []
    for size in config.sizes:
        ours, theirs = (
            race.lap(partial(side, config.steps, size)) for side in (with_jshort, with_pytorch)
        )
        error = race.difference(ours.answer, theirs.answer)
        lines.append(race.row(f"trajectory, d={size}", "PyTorch", ours, theirs, error, 1e-8))
    ratios = pd.DataFrame(lines)[["first_ratio", "warm_ratio"]]
    return Report(
        pd.DataFrame([*lines, {"case": "geometric mean", **np.exp(np.log(ratios).mean())}])
    )
