"""`learn`: gradient descent on a held-out loss, through the removal and the fit together."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import device, is_traced, narrowed
from jshort._progress import Progress
from jshort.kernels.base import Kernel
from jshort.kernels.function import functions_in
from jshort.learning import frozen
from jshort.learning.held_out import HeldOut, checked_loss
from jshort.learning.job import Job, check_unlabelled, checked_train
from jshort.learning.judges import Apart, LeftOut, Pooled
from jshort.learning.loop import STEPS, Descent
from jshort.learning.removal import Keep
from jshort.learning.result import Result, result_of
from jshort.learning.solving import solve
from jshort.losses import Loss, RowBound
from jshort.ridge.method import Method, checked_ridge
from jshort.ridge.plain import failure
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.subspaces.base import Subspace


@dataclasses.dataclass(frozen=True)
class EarlyStopping:
    """Rank iterates on rows that the gradient never sees.

    Attributes:
        x: The rows.
        y: Their targets.
        patience: Stop after this many steps without improvement.
        loss: The loss on these rows. By default, the one being trained.
    """

    x: ArrayLike
    y: ArrayLike
    patience: int = 30
    loss: Loss | None = None


def learn(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    subspace: Subspace | None,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    ridge: ArrayLike | None = None,
    train: str | Iterable[str] = ("strengths",),
    steps: int = STEPS,
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss | None = None,
    *,
    pool: bool = True,
    intercept: bool = True,
    solver: Solver | None = None,
    sample_weight: ArrayLike | None = None,
    keep: ArrayLike | None = None,
    early_stopping: EarlyStopping | None = None,
    batch_size: int | None = None,
    key: Array | None = None,
    progress: Progress = False,
) -> Result:
    """Learn how much of each part of `subspace` to remove, by descending a held-out loss.

    Arguments that are not listed here are those of `prepare`.

    Args:
        validation: `(x, y)`, labelled rows from after the shift. Without them, `subspace` must be
            graded pairs, and the loss is the leave-one-out loss of the rows plus that of the pairs.
        ridge: Learned by default. A number is fixed, unless "ridge" is trained from it.
        train: Any of "strengths" (one number for each part), "effects" (any effect on each
            part), "directions", "ridge" and "kernel". The last two refactorise at every step.
        steps: The most steps to take.
        optimizer: From optax. It sees the loss divided by its first value.
        loss: A function of the held-out predictions and targets, such as one from `jshort.losses`.
            Its mean is minimised. The default is squared error or, if `y` is 0 and 1 or one-hot,
            cross-entropy at a fitted temperature.
        pool: Let the validation rows join the fit, with a learned weight. Each is then judged by
            the fit that leaves it out.
        keep: The fixed share to keep when neither strengths nor effects are trained; 0 by default.
        early_stopping: Choose the iterate, and when to stop, on other rows.
        batch_size: When training the kernel, fit each step's head on this many random training
            rows, and measure it on at most as many validation rows. The result is then the last
            iterate, or the best under `early_stopping`, with its head fitted on all the rows.
        key: The random key for those batches; a fixed one by default.
        progress: True for a bar, or a function of the steps done and the total.

    Returns:
        A `Result`. If the learned ridge is too small for float32, it is computed in float64, and
        only its predictions and figures are rounded.

    Warns:
        RuntimeWarning: The loss stopped being finite, and the best finite iterate is returned. Or
            the precision limited the result.
    """

    def job_for(y: Any, narrow: bool) -> Job:
        data = Data.checked(x, y, subspace, sample_weight)
        method = Method.checked(kernel, solver, intercept, data).replace(narrow=narrow)
        trained = checked_train(train, kernel, keep)
        if subspace is None:
            trained &= {"ridge", "kernel"}
        elif validation is None:
            check_unlabelled(subspace, trained)
        if ridge is None:
            trained = trained | {"ridge"} if "kernel" in trained else trained - {"ridge"}
        if validation is None:
            rows, judge = HeldOut.training(data, checked_loss(loss, data.y, data.y)), LeftOut
        else:
            rows = HeldOut.checked("validation", data, validation, loss)
            judge = Pooled if pool else Apart
        start = checked_ridge(1.0 if ridge is None else ridge, data.dtype)
        fixed = Keep(check.cast(check.fraction("keep", 0 if keep is None else keep), data.dtype))
        stop = _checked_stop(early_stopping, data, loss)
        search = ridge is None and "ridge" not in trained
        return Job(method, data, start, rows, stop, fixed, judge, trained, search)

    job = job_for(y, narrow=False)
    _check_learnable(job)
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise ValueError(f"optimizer must be built, as in optax.adam(0.1); got {optimizer!r}")
    patience = early_stopping and check.count("patience", early_stopping.patience)
    settings = optimizer, check.count("steps", steps), patience, progress
    batches = _checked_batches(job, batch_size, key)

    def learned(job: Job) -> tuple[Result, Array, Array]:
        """The result, how many steps ran, and whether the precision kept the ridge too high."""
        encodes = frozen.would_repeat(job)
        descent = Descent(job.data.dtype, *settings)
        solution = solve(frozen.encode_once(job) if encodes else job, descent, batches)
        _, _, state, floored = solution
        return result_of(job, solution, encodes), state.step, floored

    result, ran, floored = learned(job)
    if is_traced(result):
        return _with_losses(result, lambda a: jnp.where(jnp.arange(steps) < ran, a, jnp.nan))
    # A TPU has no float64, and an encoder may hold float32 weights that we cannot reach.
    stuck = job.data.dtype != np.float32 or functions_in(kernel) or device().platform == "tpu"
    if stuck or not floored:
        return _reported(result, ran, floored)
    with jax.enable_x64(True):
        result = _reported(*learned(job_for(np.asarray(y, np.float64), narrow=True)))
    figures = "keep", "weight", "loss", "remaining", "losses", "stopping_losses"
    return dataclasses.replace(result, **narrowed({f: getattr(result, f) for f in figures}))


def _reported(result: Result, ran: Array, floored: Array) -> Result:
    """Raise or warn as a plain call should, and drop the steps that gave no finite loss."""
    steps_run, dtype = int(ran), result.losses.dtype
    if not result.ok:
        if not result._solved or not jnp.isfinite(result._verdict.predictions).all():
            raise failure(result.problem)
        raise ValueError(
            "the loss is NaN or infinite at the first step. For cross_entropy, the training y must "
            "be one-hot or 0 and 1, and the validation y the same or class indices"
        )
    if floored and dtype == np.float32:
        _warn(
            f"the loss still falls at the least ridge that float32 can reach. Using ridge="
            f"{float(result.ridge):.2g}; float64 (`with jax.enable_x64():`) may fit better"
        )
    elif result.limited:
        _warn(
            f"some directions of the subspace are too faint for {dtype} and were partly kept; "
            "float64, or a subspace of lower rank, may reach a lower loss"
        )
    if result.diverged:
        steps_run -= 1
        _warn(
            f"learning diverged at step {steps_run}, where the fit failed or the loss was not "
            f"finite; keeping step {int(result.best_step)}, the best before it. Try a smaller "
            "learning rate, or float64"
        )
    return _with_losses(result, lambda a: jax.device_put(np.asarray(a)[:steps_run]))


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)


def _with_losses(result: Result, change: Callable[[Array], Array]) -> Result:
    losses, stopping_losses = jax.tree.map(change, (result.losses, result.stopping_losses))
    return dataclasses.replace(result, losses=losses, stopping_losses=stopping_losses)


def _check_learnable(job: Job) -> None:
    if not (job.train or job.search or job.judge is Pooled):
        raise ValueError(
            "there is nothing to learn: the ridge is given, no rows are pooled, and no subspace or "
            "kernel is trained. Use jshort.fit, or leave out the ridge"
        )
    if len(job.data) < 2 and (job.search or job.judge is LeftOut):
        raise ValueError("learning leaves each training row out in turn, so it needs at least two")


def _checked_stop(stop: Any, data: Data, loss: Loss | None) -> HeldOut | None:
    if stop is None:
        return None
    if not isinstance(stop, EarlyStopping):
        raise ValueError("early_stopping must be a jshort.EarlyStopping(x, y, patience)")
    if stop.loss is None and isinstance(loss, RowBound):
        raise ValueError("this loss holds the validation rows' labels; give EarlyStopping its own")
    return HeldOut.checked("early_stopping", data, (stop.x, stop.y), stop.loss or loss)


def _checked_batches(job: Job, size: Any, key: Any) -> tuple[Array, int] | None:
    if size is None:
        return None
    if "kernel" not in job.train:
        raise ValueError("batch_size is for training the kernel; other steps are already cheap")
    return jax.random.key(0) if key is None else check.key(key), check.count("batch_size", size)
