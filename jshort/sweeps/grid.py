"""The outcome of a sweep, and the ways to choose from it."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jshort import _checks as check
from jshort._jax import own_mesh, own_precision
from jshort._pytree import pytree, static
from jshort.fitting import prepared
from jshort.kernels.base import Kernel
from jshort.ridge.model import Model
from jshort.ridge.plain import constant_model, failure
from jshort.sweeps import budget, cross_fit
from jshort.sweeps.plan import Chunks, Plan

if TYPE_CHECKING:
    import pandas as pd


class Setting(NamedTuple):
    """One cell of a grid: its `position`, `kernel`, `ridge`, `keep`, `loss`, `leakage` and `gap`.

    `keep` is None in a sweep over cores, where `position[2]` is the core. An infinite `ridge`
    marks `Grid.constant`.
    """

    position: tuple[int, int, int]
    kernel: Kernel
    ridge: float
    keep: float | None
    loss: float
    leakage: float | None
    gap: float | None


@pytree
class Grid:
    """Held-out results, each of shape (kernels, ridges, keeps). `grid[i, j, k]` is a `Setting`.

    Attributes:
        loss: The mean squared error of the pooled out-of-fold predictions.
        leakage: The `jshort.leakage` to expect on new rows, or None if there is no nuisance.
        proven, forecast: A low and a high figure for it. Each is passed one time in twenty.
        gap: The most that a group of 30 rows or more differs from the other rows, in standard
            deviations of the predictions. None if there is no such group.
        ok: False where a fit failed under a transform. Those cells are NaN.
    """

    kernels: tuple[Kernel, ...]
    ridges: Float[Array, " ridges"]
    loss: Float[Array, "kernels ridges keeps"]
    variance: Float[Array, "kernels ridges keeps"]
    """Of the held-out predictions."""
    leakage: Float[Array, "kernels ridges keeps"] | None
    proven: Float[Array, "kernels ridges keeps"] | None
    gap: Float[Array, "kernels ridges keeps"] | None
    forecast: Float[Array, "kernels ridges keeps"] | None
    baseline: Float[Array, "kernels ridges"]
    """The loss of the constant, which is the same everywhere."""
    step: cross_fit.Step | None
    """The cross-fitted step of each kernel and ridge, if there is one."""
    ok: Bool[Array, "kernels ridges"]
    plan: Plan
    chunks: tuple[Chunks, ...] = static()

    @property
    def keeps(self) -> Float[Array, " keeps"] | None:
        """The shares that were tried, or None in a sweep over cores."""
        return self.plan.keeps

    @property
    def dtype(self) -> np.dtype:
        """The precision of the sweep, and of its models."""
        return self.loss.dtype

    @property
    def constant(self) -> Setting:
        """The model that predicts the mean, or 0 without an intercept. It leaks nothing."""
        leakage, gap = (None if array is None else 0.0 for array in (self.leakage, self.gap))
        loss = float(np.asarray(self.baseline)[0, 0])
        return self[0, 0, 0]._replace(ridge=math.inf, loss=loss, leakage=leakage, gap=gap)

    def __getitem__(self, position: tuple[int, int, int]) -> Setting:
        def entry(array: Any, index: Any) -> Any:
            return None if array is None else float(np.asarray(array)[index])

        i, j, k = map(int, position)
        scores = (entry(array, (i, j, k)) for array in (self.loss, self.leakage, self.gap))
        return Setting(
            (i, j, k), self.kernels[i], entry(self.ridges, j), entry(self.keeps, k), *scores
        )

    def best(self, max_leakage: float | None = None, max_gap: float | None = None) -> Setting:
        """The setting with the least loss within the budget, by the tuned estimators' rule.

        If the rows cannot show that any is within it, this warns and gives the closest. If all
        that beat `constant` are plainly over it, this raises. Without a `max_gap`, the gap is
        held to 2√max_leakage.
        """
        if max_leakage is not None or max_gap is not None:
            self._measured("leakage" if max_gap is None else "gap")
        chosen, within = budget.choose(self, max_leakage, max_gap)
        if chosen.ridge == math.inf and (useful := budget.useful(self)).any():
            also = (
                "" if max_gap is None else f" and the least gap {self._measured('gap').min():.3g}"
            )
            raise ValueError(
                "no setting is within the budget but grid.constant: the least leakage is "
                f"{self._measured('leakage')[useful].min():.3g}{also}. Try cross_fit=True, a "
                "smoother kernel or a larger budget"
            )
        if not within:
            budget.warn(self, chosen, max_leakage, stacklevel=2)
        return chosen

    def pareto(self) -> list[Setting]:
        """The settings that no other beats on both leakage and loss, from least leakage up."""
        loss, leakage = np.asarray(self.loss).ravel(), self._measured("leakage").ravel()
        order = np.lexsort((loss, leakage))
        before = np.minimum.accumulate(np.r_[math.inf, loss[order][:-1]])
        front = np.unravel_index(order[loss[order] < before], self.loss.shape)
        return [self[position] for position in zip(*front, strict=True)]

    def table(self) -> "pd.DataFrame":
        """One row for each setting. `kernel`, and `core` if there are cores, are positions."""
        import pandas as pd

        i, j, k = np.indices(self.loss.shape).reshape(3, -1)
        table = pd.DataFrame({"kernel": i, "ridge": np.asarray(self.ridges)[j]})
        table["core" if self.keeps is None else "keep"] = (
            k if self.keeps is None else np.asarray(self.keeps)[k]
        )
        table["loss"] = np.ravel(self.loss)
        if self.gap is not None:
            table["gap"] = np.ravel(self.gap)
        if self.leakage is not None:
            front = {setting.position for setting in self.pareto()}
            table["leakage"] = np.ravel(self.leakage)
            table["forecast"] = np.ravel(self._measured("forecast"))
            table["pareto"] = [position in front for position in zip(i, j, k, strict=True)]
        return table

    @own_precision
    def refit(self, setting: Setting) -> Model:
        """The model for a setting, fitted on all the rows."""
        plan, (i, j, k) = self._plan(setting), setting.position
        if setting.ridge == math.inf:
            return constant_model(plan.data, plan.method.intercept)
        data = plan.fitted_data() if plan.cross_fit else plan.data
        problem = prepared(plan.method, data, np.asarray(setting.ridge, data.dtype))
        if plan.cores is not None:
            return problem.solve(np.asarray(plan.cores)[k])
        keep = np.asarray(plan.keeps)[k]
        if self.step is None:
            return problem.keep(keep)
        step = jax.tree.map(lambda array: np.asarray(array)[i, j], self.step)
        model = cross_fit.model(problem, keep, step, plan.data.output_shape)
        return check.require(model.ok, model, lambda: failure(problem))

    @own_precision
    def held_out(self, setting: Setting) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the test rows, and a setting's out-of-fold predictions for them.

        Rows of zero weight are left out, and so are all but one of a row's copies.
        """
        plan, chunks = self._plan(setting), self.chunks[setting.position[0]]
        if setting.ridge == math.inf:
            predictions = np.asarray(plan.constants())
        else:
            ridges = jnp.asarray(np.full(chunks.ridges, setting.ridge, self.dtype))
            with own_mesh(plan.mesh):
                fits = np.asarray(plan.held_out(ridges, chunks, lambda: None)[0])[:, 0]
            predictions = np.asarray(plan.predictions(jnp.asarray(fits), setting.position[2]))
        real, rows = np.ravel(plan.folds.real), np.ravel(plan.folds.test)
        if plan.data.weights is not None:
            real = real & (np.asarray(plan.data.weights)[rows] > 0)
        order = np.flatnonzero(real)[np.argsort(rows[real], kind="stable")]
        return rows[order], predictions[order].reshape(-1, *plan.data.output_shape)

    def _plan(self, setting: Setting) -> Plan:
        if not isinstance(setting, Setting):
            raise ValueError("pass a Setting, from grid.best(), grid.pareto() or grid[i, j, k]")
        return self.plan.under(setting.kernel)

    def _measured(self, name: str) -> np.ndarray:
        if self.leakage is None:
            raise ValueError("this sweep measured no leakage; give it `nuisance=`")
        if getattr(self, name) is None:
            raise ValueError("no group has the 30 rows that it takes to measure a gap")
        return np.asarray(getattr(self, name))
