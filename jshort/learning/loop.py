"""Minimise a function with any optax optimiser, in compiled chunks driven from the host."""

import dataclasses
import functools
import inspect
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Bool, Float, Int

from jshort import _checks as check
from jshort._jax import compiled, is_traced, program
from jshort._progress import Progress, reporting
from jshort._pytree import pytree

STEPS = 300
CHUNK_SECONDS = 0.2
"""About how long the host waits between progress reports, and so for an interrupt."""


Cost = Callable[[Any, Array], tuple[Array, tuple[Array, Array]]]
"""A pytree. From parameters and a step, the cost to descend, the loss and a score to rank by."""


@pytree
class State:
    step: Int[Array, ""]
    params: Any
    optimizer: Any
    best: Any
    best_step: Int[Array, ""]
    losses: Float[Array, " steps"]
    """Zero for the steps that have not run. Likewise `scores`."""
    scores: Float[Array, " steps"]
    diverged: Bool[Array, ""]

    @property
    def least(self) -> Array:
        """The best score. Indexing on the host needs no compilation."""
        scores, best = self.scores, self.best_step
        return scores[best] if is_traced(self) else np.asarray(scores)[int(best)]

    @property
    def status(self) -> tuple[Array, Array, Array]:
        return self.step, self.best_step, self.diverged


def _running(status: tuple, until: Any, patience: Any) -> Any:
    step, best_step, diverged = status
    return (step < until) & ~diverged & (step - best_step <= patience)


@dataclasses.dataclass(frozen=True)
class Descent:
    """Stops after `steps`, after `patience` steps without a better score, or on divergence."""

    dtype: np.dtype
    optimizer: optax.GradientTransformation | None = None
    steps: int = STEPS
    patience: int | None = None
    progress: Progress = False

    def default(self) -> "Descent":
        """For the small descents around the user's own. It shares their program if it can."""
        return Descent(self.dtype, steps=max(self.steps, STEPS))

    def run(
        self, objective: Cost, params: Any, patience: int | None = None, heavy: bool = False
    ) -> State:
        """`heavy` steps are taken one at a time.

        On a CPU, XLA differentiates convolutions several times more slowly inside a loop.
        """
        optimizer = self.optimizer or default_optimizer(self.steps)
        state = _start(params, optimizer, self.steps, self.dtype)
        steps = self.steps if jax.tree.leaves(state.params) else 1
        patience = patience or self.patience or steps
        if is_traced(state, objective):
            return _advance(objective, optimizer, state, steps, patience)
        with reporting(self.progress, "Learning") as report:
            done, chunk = 0, 1
            while _running(jax.device_get(state.status), steps, patience):
                started = time.perf_counter()
                if heavy:
                    state = _step(objective, optimizer, state)
                else:
                    state = _advance(
                        objective, optimizer, state, min(done + chunk, steps), patience
                    )
                if is_traced(state):  # the loss closes over a traced value
                    return _advance(objective, optimizer, state, steps, patience)
                report(done := int(state.step), steps)
                chunk = int(chunk * CHUNK_SECONDS / (time.perf_counter() - started))
                chunk = max(1, min(chunk, steps))
        return state


@functools.lru_cache
def default_optimizer(steps: int) -> optax.GradientTransformation:
    """Adam, with a step size for each kind of parameter, decayed to zero.

    Gradients fade exponentially as a part nears kept or removed. A short memory for their size
    keeps the steps from fading with them.
    """

    def adam(rate: float, b2: float) -> optax.GradientTransformation:
        return optax.adam(optax.cosine_decay_schedule(rate, steps), b1=0.8, b2=b2, eps=1e-15)

    def kind(path: Any, _: Any) -> str:
        name = jax.tree_util.keystr(path)
        return "weights" if "'weights'" in name else "tilt" if "tilt" in name else "logs"

    return optax.partition(
        {"logs": adam(0.3, 0.9), "tilt": adam(0.1, 0.9), "weights": adam(3e-3, 0.99)},
        functools.partial(jax.tree.map_with_path, kind),
    )


@compiled("optimizer", "steps", "dtype")
def _start(params: Any, optimizer: optax.GradientTransformation, steps: int, dtype: Any) -> State:
    unrun = jnp.zeros(steps, dtype)
    zero = jnp.zeros((), jnp.int32)
    # A strong type for every leaf, or the second chunk would compile again.
    moments = jax.tree.map(lambda a: jnp.asarray(a, jnp.asarray(a).dtype), optimizer.init(params))
    return State(zero, params, moments, params, zero, unrun, unrun, jnp.array(False))


@program("optimizer")
def _advance(
    objective: Cost,
    optimizer: optax.GradientTransformation,
    state: State,
    until: int,
    patience: int,
) -> State:
    return jax.lax.while_loop(
        lambda state: _running(state.status, until, patience),
        lambda state: _step(objective, optimizer, state),
        state,
    )


@program("optimizer")
def _step(objective: Cost, optimizer: optax.GradientTransformation, state: State) -> State:
    i, params = state.step, state.params
    (cost, (loss, score)), gradient = jax.value_and_grad(objective, has_aux=True)(params, i)
    losses, scores = state.losses.at[i].set(loss), state.scores.at[i].set(score)
    # The optimiser sees the loss in units of its first value, so its scale changes nothing.
    unit = jnp.where(losses[0] == 0, 1, jnp.abs(losses[0]))
    gradient = jax.tree.map(lambda g: g / unit, gradient)

    def value_fn(params: Any) -> Array:
        return objective(params, i)[0] / unit

    extras = {"value": cost / unit, "grad": gradient, "value_fn": value_fn}
    named = inspect.signature(optimizer.update).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in named.values()):
        # Such as optax's `sam`, which takes only what it names.
        extras["grad_fn"] = lambda params, _: jax.grad(value_fn)(params)
        extras = {name: value for name, value in extras.items() if name in named}
    with jax.numpy_dtype_promotion("standard"):  # schedules mix integers with floats
        updates, moments = optimizer.update(gradient, state.optimizer, params, **extras)
    moments = jax.tree.map(
        lambda new, old: check.cast(jnp.asarray(new), old.dtype), moments, state.optimizer
    )
    finite = jnp.isfinite(loss) & jnp.isfinite(score)
    better = finite & (score <= scores[state.best_step])
    best = jax.tree.map(lambda new, old: jnp.where(better, new, old), params, state.best)
    best_step = jnp.where(better, i, state.best_step)
    params = optax.apply_updates(params, updates)
    return State(i + 1, params, moments, best, best_step, losses, scores, ~finite)
