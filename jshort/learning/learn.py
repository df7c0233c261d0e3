"""`learn`: gradient descent on validation loss, through the removal and the fit together."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from jshort import _checks as check
from jshort._jax import is_traced, program
from jshort._progress import Progress
from jshort._pytree import pytree
from jshort.kernels.base import Kernel
from jshort.learning import frozen
from jshort.learning.loop import State, default_optimizer, minimise
from jshort.learning.objective import TRAINABLE, HeldOut, Minibatches, Objective
from jshort.learning.removal import Keep, Removal
from jshort.losses import Loss, RowBound
from jshort.ridge.model import Model
from jshort.ridge.path import Path
from jshort.ridge.problem import Problem
from jshort.ridge.task import Task
from jshort.solvers.space import Solver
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


@pytree
class Result:
    """What `learn` found. All of it describes the best iterate, which need not be the last.

    Attributes:
        model: The fitted model.
        problem: The factorised problem, with the learned kernel, ridge and directions.
        removal: The learned `Removal`.
        remaining: The weight left on each part of the subspace, from 1 (kept) to 0 (removed).
        losses: The validation loss at each step that ran. Under a transform, NaN for the others.
        stopping_losses: Likewise on the rows of `early_stopping`, or None.
        best_step: The step that all of the above comes from.
        diverged: Whether learning ended on a loss that was not finite.
        limited: Whether the precision kept some faint directions from being removed.
    """

    model: Model
    problem: Problem
    removal: Removal | Keep
    remaining: Float[Array, " parts"]
    losses: Float[Array, " steps"]
    stopping_losses: Float[Array, " steps"] | None
    best_step: Int[Array, ""]
    diverged: Bool[Array, ""]
    limited: Bool[Array, ""]

    @property
    def ok(self) -> Bool[Array, ""]:
        """False if no step had a finite loss, under a transform. The model is then NaN."""
        return self.model.ok

    @property
    def core(self) -> Float[Array, "k k"]:
        return self.removal.core(self.problem)

    @property
    def effects(self) -> Float[Array, "N k k"]:
        """One for each part, ready for `problem.path`."""
        return self.removal.effects(self.problem)

    @property
    def path(self) -> Path:
        """The fit before and after each effect."""
        return self.removal.path(self.problem)

    @property
    def kernel(self) -> Kernel:
        return self.problem.task.kernel

    @property
    def ridge(self) -> Float[Array, ""]:
        return self.problem.task.ridge


def learn(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    subspace: Subspace | None,
    validation: tuple[ArrayLike, ArrayLike],
    ridge: ArrayLike = 1.0,
    train: str | Iterable[str] = ("strengths",),
    steps: int = 300,
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss | None = None,
    *,
    intercept: bool = True,
    solver: Solver | None = None,
    sample_weight: ArrayLike | None = None,
    keep: ArrayLike | None = None,
    early_stopping: EarlyStopping | None = None,
    batch_size: int | None = None,
    key: Array | None = None,
    progress: Progress = False,
) -> Result:
    """Learn how much of each part of `subspace` to remove, by descending the validation loss.

    Arguments that are not listed here are those of `prepare`.

    Args:
        validation: `(x, y)`. To find a spurious link, these rows must not share it.
        train: Any of "strengths" (one number for each part), "effects" (any effect on each
            part), "directions", "ridge" and "kernel". The last two refactorise at every step.
        steps: The most steps to take.
        optimizer: From optax. It sees the loss divided by its first value.
        loss: A function of the validation predictions and targets, such as one from
            `jshort.losses`. Its mean is minimised. Squared error by default.
        keep: The fixed share to keep when neither strengths nor effects are trained; 0 by default.
        early_stopping: Choose the iterate, and when to stop, on other rows.
        batch_size: When training the kernel, fit each step's head on this many random training
            rows, and measure it on at most as many validation rows. The result is then the last
            iterate, or the best under `early_stopping`, with its head fitted on all the rows.
        key: The random key for those batches; a fixed one by default.
        progress: True for a bar, or a function of the steps done and the total.

    Warns:
        RuntimeWarning: The loss stopped being finite. The best finite iterate is returned.
    """
    task = Task.checked(kernel, x, y, subspace, ridge, intercept, solver, sample_weight)
    trained = _checked_train(train, task, keep)
    fixed_keep = Keep(check.cast(check.fraction("keep", 0 if keep is None else keep), task.dtype))
    steps = patience = check.count("steps", steps)
    held_out = [HeldOut.checked("validation", task, validation, loss)]
    if (stop := early_stopping) is not None:
        if not isinstance(stop, EarlyStopping):
            raise ValueError("early_stopping must be a jshort.EarlyStopping(x, y, patience)")
        if stop.loss is None and isinstance(loss, RowBound):
            raise ValueError(
                "this loss holds the validation rows' labels; give EarlyStopping its own"
            )
        held_out.append(
            HeldOut.checked("early_stopping", task, (stop.x, stop.y), stop.loss or loss)
        )
        patience = check.count("patience", stop.patience)

    if optimizer is not None and not hasattr(optimizer, "update"):
        raise ValueError(f"optimizer must be built, as in optax.adam(0.1); got {optimizer!r}")

    inner, rows = task, tuple(held_out)
    if peeled := "kernel" in trained and frozen.has_frozen_encoder(task.kernel):
        inner, rows = frozen.encode_once(task, rows)
    objective = Objective.of(inner, fixed_keep, rows, trained)
    descended = objective
    if batch_size is not None:
        if "kernel" not in trained:
            raise ValueError("batch_size is for training the kernel; other steps are already cheap")
        key = jax.random.key(0) if key is None else check.key(key)
        descended = Minibatches(objective, key, check.count("batch_size", batch_size))
    state = minimise(
        descended,
        optimizer or default_optimizer(steps),
        steps,
        patience,
        progress,
        heavy="kernel" in trained,
    )
    result = _result(objective, state)
    if peeled:
        problem, model = frozen.restore(task, result.problem, result.model)
        result = dataclasses.replace(result, problem=problem, model=model)
    if not is_traced(result):
        return _reported(result, int(state.step))
    return _with_losses(result, lambda a: jnp.where(jnp.arange(steps) < state.step, a, jnp.nan))


@program()
def _result(objective: Objective, state: State) -> Result:
    problem, removal, model = objective.solve(state.best)
    return Result(
        model=model.unless(~jnp.isfinite(state.losses[0] + state.scores[0])),
        problem=problem,
        removal=removal,
        remaining=removal.remaining(problem),
        losses=state.losses,
        stopping_losses=state.scores if len(objective.held_out) > 1 else None,
        best_step=state.best_step,
        diverged=state.diverged,
        limited=problem.reduced.guard.any() & isinstance(removal, Removal),
    )


def _reported(result: Result, steps_run: int) -> Result:
    """Raise or warn as a plain call should, and drop the steps that gave no finite loss."""
    if not result.ok:
        result.removal.solve(result.problem)  # raises if the fit is at fault
        raise ValueError(
            "the loss is NaN or infinite at the first step. For cross_entropy, the training y must "
            "be one-hot or 0 and 1, and the validation y the same or class indices"
        )
    if result.limited:
        warnings.warn(
            f"some directions of the subspace are too faint for {result.losses.dtype} and were "
            "partly kept; float64, or a subspace of lower rank, may reach a lower loss",
            RuntimeWarning,
            stacklevel=3,
        )
    if result.diverged:
        steps_run -= 1
        warnings.warn(
            f"learning diverged at step {steps_run}, where the fit failed or the loss was not "
            f"finite; keeping step {int(result.best_step)}, the best before it. Try a smaller "
            "learning rate, or float64",
            RuntimeWarning,
            stacklevel=3,
        )
    return _with_losses(result, lambda a: jax.device_put(np.asarray(a)[:steps_run]))


def _with_losses(result: Result, change: Callable[[Array], Array]) -> Result:
    losses, stopping_losses = jax.tree.map(change, (result.losses, result.stopping_losses))
    return dataclasses.replace(result, losses=losses, stopping_losses=stopping_losses)


def _checked_train(train: str | Iterable[str], task: Task, keep: Any) -> frozenset[str]:
    names = frozenset([train] if isinstance(train, str) else train)
    if not names or not names <= set(TRAINABLE):
        raise ValueError(f"train takes one or more of {', '.join(TRAINABLE)}; got {sorted(names)}")
    if keep is not None and names & {"strengths", "effects"}:
        raise ValueError(
            "keep fixes the removal, so it cannot go with training strengths or effects"
        )
    if "kernel" in names and not jax.tree.leaves(task.kernel.parameters(task.dtype)):
        raise ValueError(
            "train includes 'kernel', but this kernel has nothing to train. A plain function "
            "hides its weights: pass a module, or jax.tree_util.Partial(function, weights)"
        )
    return names
