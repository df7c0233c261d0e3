"""What simpler uses of the same rows would have given."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np

from jshort._jax import compiled, eps
from jshort.kernels.features import FeatureMap
from jshort.learning import frozen
from jshort.learning.held_out import HeldOut, are_classes
from jshort.learning.job import Job
from jshort.learning.judges import Apart, LeftOut, Pooled, Verdict
from jshort.learning.loop import Descent
from jshort.learning.objective import Objective
from jshort.learning.removal import Removal
from jshort.learning.solving import solve
from jshort.solvers.data import Data

if TYPE_CHECKING:
    import pandas as pd


def compare(job: Job, learned: Verdict) -> "pd.DataFrame":
    """`job` has the learned kernel and ridge."""
    import pandas as pd

    lines = {"this model": _line(learned, job.judged, job.data)}
    if isinstance(job.method.kernel, FeatureMap):
        job = frozen.encode_once(job)
    for name, baseline in _baselines(job.replace(train=frozenset(), stop=None)):
        objective, params, _, _ = solve(baseline, Descent(job.data.dtype))
        lines[name] = _line(_verdict(objective, params), objective.judge.rows, job.data)
    return pd.DataFrame.from_dict(lines, "index").rename_axis("model")


_verdict = compiled()(Objective.verdict)


def _baselines(job: Job) -> Iterator[tuple[str, Job]]:
    data, rows = job.data, job.rows
    kept, shorted = (
        Removal(jnp.full(len(data.subspace.parts), log_odds, data.dtype))
        for log_odds in (math.log(eps(data.y)) * 2, -math.log(eps(data.y)) * 2 / 3)
    )
    unpooled = LeftOut if job.judge is LeftOut else Apart
    yield "plain", job.replace(removal=kept, judge=unpooled)
    if job.judge is not LeftOut and rows.can_join(data):
        one = Removal(kept.log_odds[:1])
        bare = job.replace(data=Data.of(data.x, data.y, None, data.weights), removal=one)
        yield "pooled", bare.replace(judge=Pooled)
        if len(rows.x) > 1:
            alone = Data.of(rows.x, rows.targets(data), None)
            yield "validation rows alone", bare.replace(data=alone, judge=LeftOut)
    yield "all shorted", job.replace(removal=shorted, judge=unpooled)


def _line(verdict: Verdict, rows: HeldOut, data: Data) -> dict[str, float]:
    """The loss, and beside it a figure that is easier to read."""
    line = {"loss": float(verdict.loss)}
    if not rows.can_join(data):
        return line
    targets = np.asarray(rows.targets(data)).reshape(1, len(rows.x), -1)
    scores = np.asarray(verdict.predictions).reshape(-1, *targets.shape[1:])
    if not are_classes(np.asarray(data.y)):
        squares = np.mean((scores - targets) ** 2, axis=(0, 2))
        return line | {"rmse": float(np.sqrt(np.average(squares, weights=rows.weights)))}
    guessed, true = (a[..., 0] > 0.5 if a.shape[2] == 1 else a.argmax(2) for a in (scores, targets))
    right = np.mean(guessed == true, axis=0)
    return line | {"accuracy": float(np.average(right, weights=rows.weights))}
