"""The outcome of a sweep, and the ways to choose from it."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jshort import _checks as check
from jshort._jax import own_mesh, own_precision
from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.ridge.fitting import prepared
from jshort.ridge.model import Model
from jshort.sweeps import cross_fit
from jshort.sweeps.plan import Chunks, Plan

if TYPE_CHECKING:
    import pandas as pd


class Setting(NamedTuple):
    """One cell of a grid: its `position`, `kernel`, `ridge`, `keep`, `loss`, `leakage` and `gap`.

    `keep` is None in a sweep over cores, where `position[2]` is the core.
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
        leakage: Their `jshort.leakage`, or None if there is no nuisance to measure against.
        levelled: The same, with each fold's mean taken from its predictions. Those means hide
            the leak of a nearly constant model, so `gap` and `forecast` leave them out too.
        gap: The most that a group of 30 rows or more differs from the other rows, in standard
            deviations of the predictions. None if there is no such group.
        forecast: A cautious figure for the leakage on new rows: the unadjusted R², plus the
            sampling error that removal fits along with the leak, about k / n for k columns.
        ok: False where a fit failed under a transform. Those cells are NaN.
    """

    kernels: tuple[Kernel, ...]
    ridges: Float[Array, " ridges"]
    loss: Float[Array, "kernels ridges keeps"]
    leakage: Float[Array, "kernels ridges keeps"] | None
    levelled: Float[Array, "kernels ridges keeps"] | None
    gap: Float[Array, "kernels ridges keeps"] | None
    forecast: Float[Array, "kernels ridges keeps"] | None
    nu: Array | None
    ok: Bool[Array, "kernels ridges"]
    plan: Plan
    chunks: tuple[Chunks, ...] = static()

    @property
    def keeps(self) -> Float[Array, " keeps"] | None:
        return self.plan.keeps

    @property
    def dtype(self) -> np.dtype:
        return self.loss.dtype

    def __getitem__(self, position: tuple[int, int, int]) -> Setting:
        def entry(array: Any, index: Any) -> Any:
            return None if array is None else float(np.asarray(array)[index])

        i, j, k = map(int, position)
        scores = (entry(array, (i, j, k)) for array in (self.loss, self.leakage, self.gap))
        return Setting(
            (i, j, k), self.kernels[i], entry(self.ridges, j), entry(self.keeps, k), *scores
        )

    def best(self, max_leakage: float | None = None, max_gap: float | None = None) -> Setting:
        """The setting with the least loss among those within the budgets. It raises if none is."""
        within = self._within(max_leakage, max_gap)
        if not within.any():
            gap = "" if max_gap is None else f" and the least gap {self._measured('gap').min():.3g}"
            raise ValueError(
                "no setting is within the budget: the least leakage is "
                f"{self._worst_leakage().min():.3g}{gap}. Try cross_fit=True, a smoother "
                "kernel or a larger budget"
            )
        return self.least(np.where(within, np.asarray(self.loss), np.inf))

    def _within(self, max_leakage: float | None, max_gap: float | None) -> np.ndarray:
        within = np.ones(self.loss.shape, bool)
        if max_leakage is not None:
            within &= self._worst_leakage() <= check.positive("max_leakage", max_leakage, zero=True)
        if max_gap is not None:
            within &= self._measured("gap") <= check.positive("max_gap", max_gap, zero=True)
        return within

    def least(self, score: np.ndarray) -> Setting:
        # The setting with the least of any score that has the grid's shape.
        i, j, k = np.unravel_index(np.nanargmin(score), self.loss.shape)
        return self[int(i), int(j), int(k)]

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
            table["pareto"] = [position in front for position in zip(i, j, k, strict=True)]
        return table

    @own_precision
    def refit(self, setting: Setting) -> Model:
        """The model for a setting, fitted on all the rows."""
        plan, (i, j, k) = self._plan(setting), setting.position
        problem = prepared(plan.fitted_task() if plan.cross_fit else plan.task)
        if plan.cores is not None:
            return problem.solve(np.asarray(plan.cores)[k])
        keep = np.asarray(plan.keeps)[k]
        if self.nu is None:
            return problem.keep(keep)
        nu = np.asarray(self.nu)[i, j]
        model = cross_fit.model(problem, keep, nu, plan.task.output_shape)
        return check.require(model.ok, model, problem.task.failure)

    @own_precision
    def held_out(self, setting: Setting) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the test rows, and a setting's out-of-fold predictions for them."""
        plan, chunks = self._plan(setting), self.chunks[setting.position[0]]
        ridges = np.full(chunks.ridges, setting.ridge, plan.task.dtype)
        with own_mesh(plan.mesh):
            predictions = np.asarray(plan.held_out(jnp.asarray(ridges), chunks, lambda: None)[0])
        pooled = np.asarray(plan.pooled(jnp.asarray(predictions[:, 0]))[0])[:, setting.position[2]]
        real, rows = np.ravel(plan.folds.real), np.ravel(plan.folds.test)
        order = np.flatnonzero(real)[np.argsort(rows[real], kind="stable")]
        return rows[order], pooled[order].reshape(-1, *plan.task.output_shape)

    def _plan(self, setting: Setting) -> Plan:
        if not isinstance(setting, Setting):
            raise ValueError("pass a Setting, from grid.best(), grid.pareto() or grid[i, j, k]")
        task = self.plan.task
        task = task.replace(kernel=setting.kernel, ridge=np.asarray(setting.ridge, task.dtype))
        return dataclasses.replace(self.plan, task=task)

    def _worst_leakage(self) -> np.ndarray:
        return np.maximum(self._measured("leakage"), self._measured("levelled"))

    def _measured(self, name: str) -> np.ndarray:
        if self.leakage is None:
            raise ValueError("this sweep measured no leakage; give it `nuisance=`")
        if getattr(self, name) is None:
            raise ValueError("no group has the 30 rows that it takes to measure a gap")
        return np.asarray(getattr(self, name))
