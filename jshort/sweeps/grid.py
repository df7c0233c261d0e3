"""The outcome of a sweep, and the ways to choose from it."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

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
from jshort.ridge.plain import failure
from jshort.sweeps import budget, cross_fit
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
    step: Float[Array, "kernels ridges k t"] | None
    """The cross-fitted step, if there is one."""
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
        leakage = None if max_leakage is None and max_gap is None else self._worst_leakage()
        gap = None if max_gap is None else self._measured("gap")
        if not (met := budget.within(leakage, gap, max_leakage, max_gap)).any():
            also = "" if gap is None else f" and the least gap {gap.min():.3g}"
            raise ValueError(
                "no setting is within the budget: the least leakage is "
                f"{self._worst_leakage().min():.3g}{also}. Try cross_fit=True, a smoother "
                "kernel or a larger budget"
            )
        return self[budget.least(np.asarray(self.loss), met)]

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
        data = plan.fitted_data() if plan.cross_fit else plan.data
        problem = prepared(plan.method, data, np.asarray(setting.ridge, data.dtype))
        if plan.cores is not None:
            return problem.solve(np.asarray(plan.cores)[k])
        keep = np.asarray(plan.keeps)[k]
        if self.step is None:
            return problem.keep(keep)
        model = cross_fit.model(problem, keep, np.asarray(self.step)[i, j], plan.data.output_shape)
        return check.require(model.ok, model, lambda: failure(problem))

    @own_precision
    def held_out(self, setting: Setting) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the test rows, and a setting's out-of-fold predictions for them."""
        plan, chunks = self._plan(setting), self.chunks[setting.position[0]]
        ridges = np.full(chunks.ridges, setting.ridge, self.dtype)
        with own_mesh(plan.mesh):
            predictions = np.asarray(plan.held_out(jnp.asarray(ridges), chunks, lambda: None)[0])
        joined = np.asarray(plan.joined(jnp.asarray(predictions[:, 0]))[0])[:, setting.position[2]]
        real, rows = np.ravel(plan.folds.real), np.ravel(plan.folds.test)
        order = np.flatnonzero(real)[np.argsort(rows[real], kind="stable")]
        return rows[order], joined[order].reshape(-1, *plan.data.output_shape)

    def _plan(self, setting: Setting) -> Plan:
        if not isinstance(setting, Setting):
            raise ValueError("pass a Setting, from grid.best(), grid.pareto() or grid[i, j, k]")
        return self.plan.under(setting.kernel)

    def _worst_leakage(self) -> np.ndarray:
        return np.maximum(self._measured("leakage"), self._measured("levelled"))

    def _measured(self, name: str) -> np.ndarray:
        if self.leakage is None:
            raise ValueError("this sweep measured no leakage; give it `nuisance=`")
        if getattr(self, name) is None:
            raise ValueError("no group has the 30 rows that it takes to measure a gap")
        return np.asarray(getattr(self, name))
