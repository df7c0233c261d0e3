"""`sweep`: held-out error and leakage over kernels × ridges × keeps."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._blocks import pad
from jshort._jax import detached, in_transform, is_traced
from jshort._progress import Progress, reporting
from jshort.diagnostics.leakage import too_few_rows
from jshort.fitting import padded
from jshort.kernels.base import Kernel
from jshort.operators.effects import is_effect, not_effect
from jshort.ridge.basis import spanning_vectors
from jshort.ridge.method import Method
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.subspaces.base import Subspace, Union
from jshort.subspaces.nuisance import check_rows, nuisances
from jshort.subspaces.reading import factorize, infer
from jshort.sweeps.folds import make_folds, make_splits, merged, tested_subjects
from jshort.sweeps.grid import Grid
from jshort.sweeps.leave_one_out import check_closed_form
from jshort.sweeps.plan import Chunks, Plan, Scores


def sweep(
    kernels: Kernel | Sequence[Kernel],
    x: ArrayLike,
    y: ArrayLike,
    subspace: Subspace | None,
    ridges: ArrayLike = (0.01, 0.1, 1.0, 10.0, 100.0),
    keeps: ArrayLike | None = None,
    cv: Any = 5,
    mesh: Mesh | None = None,
    *,
    cores: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    nuisance: Any = None,
    cross_fit: bool = False,
    intercept: bool = True,
    solver: Solver | None = None,
    sample_weight: ArrayLike | None = None,
    memory: float = 6e9,
    progress: Progress = False,
) -> Grid:
    """Cross-validate every kernel, ridge and amount of removal, sharing the work among them.

    The subspace is estimated anew without each fold's test rows, and copies of a row count as one
    row of their total weight. Arguments that are not listed here are those of `prepare`.

    Args:
        keeps: Shares to keep, as in `Problem.keep`. Eleven from 0 to 1 by default.
        cv: A number of shuffled folds, "loo" for leave-one-out, or (train, test) index pairs.
        mesh: Spread the folds over these devices.
        cores: (S, k, k), in the place of `keeps`, such as a trajectory's `operators`.
        groups: A subject for each row. A subject's rows are never split between train and test.
        nuisance: What leakage is measured against, read as `jshort.leakage` reads it. By default,
            the covariates and groups in `subspace`.
        cross_fit: Make keep=0 remove the covariance of *held-out* predictions with the nuisance.
        memory: About how many bytes to work in on each device, beside the data and the Gram matrix.
        progress: True for a bar, or a function of the chunks done and the total.
    """
    candidates = tuple(kernels) if isinstance(kernels, Sequence) else (kernels,)
    if not candidates:
        raise ValueError("kernels is empty")
    data = detached(Data.checked(x, y, subspace, sample_weight))
    data = merged(data, measured := _checked_nuisance(nuisance, subspace, data))
    methods = [detached(Method.checked(kernel, solver, intercept, data)) for kernel in candidates]
    penalties = _listed("ridges", check.positive("ridges", ridges, (0, 1)), data)
    rows, subjects = len(data), None if groups is None else factorize("groups", groups)[0]
    check.same_length(x=data.x, groups=subjects)
    counted = None if data.weights is None or is_traced(data) else np.asarray(data.weights) > 0
    splits = make_splits(cv, rows, subjects, counted)
    if splits == "loo":
        for kernel in candidates:
            check_closed_form(kernel, data.subspace)
    method, data = padded(max(methods, key=lambda method: method.kernel.outputs), data)
    measured = measured and measured.take(pad(np.arange(rows), len(data)))
    folds = make_folds(splits, rows, len(data))
    if cross_fit:
        if measured is None or len(folds.test) < 2:
            raise ValueError("cross_fit needs a nuisance and at least two folds")
        if cores is not None or any(kernel.outputs > 1 for kernel in candidates):
            raise ValueError("cross_fit needs keeps, not cores, and scalar kernels")
    if mesh is not None:
        mesh = Mesh(mesh.devices.ravel(), ("devices",))
    removal = _checked_removal(keeps, cores, method, data)
    subjects = tested_subjects(folds, np.arange(rows) if subjects is None else subjects)
    fitted_to = cross_fit or (subspace is not None and bool(nuisances(subspace)))
    plan = Plan(
        method, data, folds, *removal, measured, subjects, bool(fitted_to), bool(cross_fit), mesh
    )

    plans = [plan.under(each.kernel) for each in methods]
    scores, chunks = _run(plans, penalties, float(check.positive("memory", memory)), progress)
    if measured and not is_traced(scores) and np.isinf(np.asarray(scores["gap"])).all():
        scores["gap"] = None
    grid = Grid(candidates, penalties, **scores, plan=plan, chunks=chunks)
    check.require(grid.ok, grid, lambda: _failure(grid))
    finite = is_traced(grid) or grid.leakage is None or np.isfinite(np.asarray(grid.leakage))
    return check.require(finite, grid, lambda: too_few_rows(int(folds.real.sum())))


def _run(
    plans: list[Plan], ridges: Array, memory: float, progress: Progress
) -> tuple[Scores, tuple[Chunks, ...]]:
    """A plain call tries each way in turn. A transform has one try, with the largest bases."""
    count, attempts = len(ridges), [plan.attempts(len(ridges), memory) for plan in plans]
    if in_transform(plans, ridges):
        attempts = [[max(ways, key=lambda way: way.capacity)] for ways in attempts]
    chunks = [ways[0] for ways in attempts]
    total = sum(plan.pieces_of_work(count, c) for plan, c in zip(plans, chunks, strict=True))
    with reporting(progress, "Sweeping") as report:
        done, by_kernel = itertools.count(), []

        def tick() -> None:
            report(next(done), total)

        tick()
        for i, plan in enumerate(plans):
            scores = plan.score(ridges, chunks[i], tick)
            for way in attempts[i][1:]:
                if np.asarray(scores["ok"]).all():
                    break
                chunks[i], total = way, total + plan.pieces_of_work(count, way)
                scores = plan.score(ridges, way, tick)
            by_kernel.append(scores)
    return jax.tree.map(_stack, *by_kernel), tuple(chunks)


def _stack(*arrays: Array) -> Array:
    return jax.device_put((jnp if is_traced(arrays) else np).stack(arrays))


def _listed(name: str, values: Any, data: Data) -> Array:
    if not values.size:
        raise ValueError(f"{name} is empty")
    return detached(check.cast(values.reshape(-1), data.dtype))


def _checked_removal(keeps: Any, cores: Any, method: Method, data: Data) -> tuple[Any, Any]:
    if cores is None:
        shares = np.linspace(0, 1, 11) if keeps is None else check.fraction("keeps", keeps, (0, 1))
        return _listed("keeps", shares, data), None
    if keeps is not None:
        raise ValueError("give keeps or cores, not both")
    span = jax.eval_shape(lambda m, d: spanning_vectors(m.space(d), d.subspace), method, data)
    stack = check.cast(check.square("cores", cores, 3, span.coef.shape[1]), data.dtype)
    valid = jax.vmap(is_effect)(stack)
    return None, check.require(valid, detached(stack), lambda: not_effect("cores", stack, "A"))


def _checked_nuisance(nuisance: Any, subspace: Subspace | None, data: Data) -> Subspace | None:
    measured = subspace if nuisance is None else infer("nuisance", nuisance)
    check_rows("nuisance", measured, x=data.x)
    parts = [] if measured is None else nuisances(measured)
    return Union(tuple(parts)).unnamed() if parts else None


def _failure(grid: Grid) -> Exception:
    """Blame the largest ridge that failed, since the user must stay above it."""
    ridge = np.max(np.asarray(grid.ridges)[~np.asarray(grid.ok).all(axis=0)])
    error = grid.plan.method.failure(ridge)
    if any(0 < c.capacity < len(grid.plan.data) for c in grid.chunks):
        return type(error)(f"{error}. If the fit is iterative, a larger `memory` may be enough")
    return error
